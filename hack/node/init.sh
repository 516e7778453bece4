#!/usr/bin/env bash
# Pid 1 of the test node. node.sh starts it in new namespaces.
set -euo pipefail
# shellcheck source=hack/node/common.sh
. "$(dirname "$0")/common.sh"

(($$ == 1)) || fail "only node.sh may run this: it rearranges mounts and the network"

make_network() {
  hostname node
  ip link set lo up
  ip link add eth0 up type veth peer name dead-end
  ip link set dead-end up
  ip address add "$NODE_ADDRESS/24" dev eth0
  # There is no default route, and a packet with no route never reaches kube-proxy's rules.
  ip route add "$SERVICE_RANGE" dev eth0
  sysctl --quiet net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
}

mount_cgroups() {
  local controllers dir
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    dir=/sys/fs/cgroup/${controllers#name=}
    if [[ -z $controllers ]]; then
      mount --mkdir -t cgroup2 cgroup2 "${dir}unified"
    elif [[ $controllers == name=* ]]; then
      mount --mkdir -t cgroup -o "none,$controllers" cgroup "$dir"
    else
      mount --mkdir -t cgroup -o "$controllers" cgroup "$dir"
    fi
  done </proc/self/cgroup
}

# Whatever the kubelet and containerd write, or insist on, is the node's and not the host's.
shield_host() {
  local setting copy
  mkdir lib sysctl
  mount --bind lib /var/lib
  mount --bind log /var/log
  mount -t tmpfs tmpfs /run
  mount --bind /dev/null /dev/kmsg
  for setting in kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxbytes=25000000 \
    kernel/keys/root_maxkeys=1000000 vm/overcommit_memory=1 vm/panic_on_oom=0; do
    copy=$(mktemp -p sysctl)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
  # unshare has made every mount private, so this shares them within the node alone.
  mount --make-rshared /
}

# Fills the @NAME@ marks of config/ in.
configure() {
  local file
  for file in "$here"/config/*; do
    sed "s|@STATE@|$state|g; s|@NODE_ADDRESS@|$NODE_ADDRESS|g; s|@POD_RANGE@|$POD_RANGE|g
      s|@SERVICE_RANGE@|$SERVICE_RANGE|g; s|@PAUSE_IMAGE@|$PAUSE_IMAGE|g" "$file" >"${file##*/}"
  done
  kubeadm init phase certs all --config kubeadm.yaml
  kubeadm init phase kubeconfig all --config kubeadm.yaml --kubeconfig-dir "$state"
}

start() { "$@" &>"log/$1.log" & }

start_control_plane() {
  start etcd --data-dir etcd
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$NODE_ADDRESS" \
    --service-cluster-ip-range "$SERVICE_RANGE" --authorization-mode Node,RBAC --client-ca-file pki/ca.crt \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
    --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate pki/apiserver-kubelet-client.crt --kubelet-client-key pki/apiserver-kubelet-client.key \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file pki/sa.pub --service-account-signing-key-file pki/sa.key
  await kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig controller-manager.conf --leader-elect=false --secure-port 0 \
    --use-service-account-credentials --service-account-private-key-file pki/sa.key --root-ca-file pki/ca.crt
  start kube-scheduler --kubeconfig scheduler.conf --leader-elect=false --secure-port 0
}

start_node() {
  start containerd --config containerd.toml
  start coredns -conf Corefile
  await ctr version
  start kubelet --config kubelet.yaml --kubeconfig kubelet.conf --node-ip "$NODE_ADDRESS"
  await kubectl get node node
  start kube-proxy --config kube-proxy.yaml
}

# Nothing provisions volumes here, so there is a stock of them in the default class.
add_volumes() {
  local number
  for number in {1..48}; do
    mkdir -p "volumes/$number"
    sed "s/@NUMBER@/$number/g" volume.yaml
  done | kubectl create -f -
}

cd "$state"
make_network
mount_cgroups
shield_host
configure
start_control_plane
start_node
kubectl create -f cluster.yaml
add_volumes
kubectl wait --for condition=Ready --timeout 2m node/node
await kubectl get serviceaccount/default configmap/kube-root-ca.crt
touch ready
wait
