#!/usr/bin/env bash
# Fetches the tools that are lacking into a cache that all checkouts share.
#
#   hack/tools.sh GROUP...   each GROUP is a group_* function below
#   hack/tools.sh --bin      prints the directory of the programs
#
# Packages come from apt and micromamba where those exist, and otherwise from their makers.
set -euo pipefail

KUBERNETES_VERSION=1.34.3
ENVTEST_VERSION=1.34.1
ETCD_VERSION=3.4.16
COREDNS_VERSION=1.8.4
HELM_VERSION=4.2.0
GOLANGCI_LINT_VERSION=2.12.2
ACTIONLINT_VERSION=1.7.12
ZOOKEEPER_VERSION=3.9.5
ZOOKEEPER_SHA512=baa1c21dda4d57238fca751e4fa2bbf1daff9a28612b125e497dccd5c188ee6449e2f79947e474c2dd4d19992789d4d36b27b1ba2feb80c2b0c45e7df0e22aa8

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/zklease

# What the local stack and the demo run on.
group_stack() {
  program curl curl
  program redis-server redis-server
  java_runtime
  zookeeper
  control_plane
}

group_helm() {
  go_program helm kubernetes-helm "$HELM_VERSION" helm.sh/helm/v4/cmd/helm
}

group_dist() {
  group_helm
  control_plane
  program git git
  program shasum perl
}

group_test() {
  group_stack
  group_helm
  program gcc gcc # The race detector needs cgo.
  program javac default-jdk-headless
  program busybox busybox-static
  program ps procps
  rule_checker
  debian libcurator-recipes-java python3-kazoo
}

# A Kubernetes node with a container runtime, for the end-to-end tests.
group_node() {
  group_stack
  group_helm
  program jlink default-jdk-headless
  debian containerd runc containernetworking-plugins iproute2 iptables busybox-static buildah procps
  debian python3 postgresql # For the images of the examples.
  has micromamba || fail "the test node needs micromamba; without it, run the tests on a kind cluster"
  conda kubernetes-server "$KUBERNETES_VERSION" kube-controller-manager kube-scheduler
  conda kubernetes-node "$KUBERNETES_VERSION" kubelet kube-proxy kubeadm
  conda coredns "$COREDNS_VERSION" coredns
}

# zklease's peers. Go builds the others.
group_bench() {
  group_test
  has initdb && link "$(command -v initdb)" && return
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || program initdb postgresql
  link /usr/lib/postgresql/*/bin/initdb
}

group_lint() {
  program shellcheck shellcheck
  go_program golangci-lint golangci-lint "$GOLANGCI_LINT_VERSION" github.com/golangci/golangci-lint/v2/cmd/golangci-lint
  go_program actionlint actionlint "$ACTIONLINT_VERSION" github.com/rhysd/actionlint/cmd/actionlint
}

# Debian's package is only unpacked, because installing it would start a server.
rule_checker() {
  [[ -x $cache/bin/promtool ]] && return
  if has promtool; then
    link "$(command -v promtool)"
    return
  fi
  can_apt || fail "install promtool, which comes with Prometheus, and run this again"
  say "unpacking promtool"
  as_root apt-get update -qq
  (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User=root prometheus)
  dpkg-deb --extract "$scratch"/prometheus_*.deb "$scratch/prometheus"
  mv -f "$scratch/prometheus/usr/bin/promtool" "$cache/bin/"
}

java_runtime() {
  program java default-jre-headless
  link "$(command -v java)"
}

# Leaves the server's jars in $cache/zookeeper.
zookeeper() {
  [[ -e $cache/zookeeper/zookeeper.jar ]] && return
  local jars=$scratch/jars
  mkdir "$jars"
  if can_apt; then
    debian zookeeper libslf4j-java
    # The manifest of zookeeper.jar names the rest, but leaves out a logger and what TLS needs.
    ln -s /usr/share/java/{zookeeper,slf4j-simple,netty-codec,netty-resolver}.jar "$jars"
  else
    local name=apache-zookeeper-$ZOOKEEPER_VERSION-bin
    download "https://archive.apache.org/dist/zookeeper/zookeeper-$ZOOKEEPER_VERSION/$name.tar.gz" \
      "$ZOOKEEPER_SHA512" "$scratch/$name.tar.gz"
    tar -xzf "$scratch/$name.tar.gz" -C "$scratch"
    mv "$scratch/$name"/lib/*.jar "$jars"
    mv "$jars/zookeeper-$ZOOKEEPER_VERSION.jar" "$jars/zookeeper.jar"
  fi
  rm -rf "$cache/zookeeper"
  mv "$jars" "$cache/zookeeper"
}

control_plane() {
  if has micromamba; then
    conda kubernetes-server "$KUBERNETES_VERSION" kube-apiserver
    conda kubernetes-client "$KUBERNETES_VERSION" kubectl
    conda etcd "$ETCD_VERSION" etcd
  else
    local dir # setup-envtest checks each archive against its index's SHA-512.
    dir=$(go -C "$root/hack/tools" tool setup-envtest use "$ENVTEST_VERSION" --bin-dir "$cache/envtest" -p path)
    link "$dir"/{kube-apiserver,kubectl,etcd}
  fi
}

# program NAME PACKAGE: a program on PATH, from a Debian package if it is not there.
program() {
  has "$1" && return
  can_apt || fail "install $1 (on Debian, the package $2) and run this again"
  debian "$2"
}

# debian PACKAGE...: installs those that are missing.
debian() {
  local package service missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! can_apt; then
    say "cannot install ${missing[*]} without apt and root: whatever needs them will fail"
    return
  fi
  say "installing ${missing[*]}"
  as_root apt-get update -qq
  services >"$scratch/services"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
  # Debian enables and starts what it installs, such as Redis and PostgreSQL. The tests start their own.
  for service in $(services | comm -13 "$scratch/services" -); do
    ! has systemctl || as_root systemctl disable --quiet "${service##*/}"
    [[ ! -d /run/systemd/system ]] || as_root systemctl stop "${service##*/}"
  done
}

services() { printf '%s\n' /etc/systemd/system/multi-user.target.wants/* | sort; }

# conda PACKAGE VERSION PROGRAM...: programs of a conda-forge package.
conda() {
  local prefix=$cache/conda/$1-$2 name
  if [[ ! -e $prefix/complete ]]; then
    say "installing $1 $2"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1=$2" >/dev/null
    touch "$prefix/complete"
  fi
  for name in "${@:3}"; do link "$prefix/bin/$name"; done
}

# go_program NAME CONDA_PACKAGE VERSION GO_PACKAGE: conda-forge's build, or else one from source,
# which Go checks against its checksum database.
go_program() {
  if has micromamba; then
    conda "$2" "$3" "$1"
    return
  fi
  local dir=$cache/go/$1-$3
  if [[ ! -x $dir/$1 ]]; then
    say "building $1 $3"
    GOBIN=$dir go install "$4@v$3"
  fi
  link "$dir/$1"
}

# download URL SHA512 FILE
download() {
  program shasum perl
  say "downloading $1"
  curl --fail --silent --show-error --location --retry 3 --output "$3" "$1"
  shasum --algorithm 512 --check --status <<<"$2  $3" || fail "$1 does not match its checksum"
}

# link FILE...: puts programs in $cache/bin. A link that is right stays, since tests may be using it.
link() {
  local file
  for file; do
    [[ $file -ef $cache/bin/${file##*/} ]] || ln -sf "$file" "$cache/bin/"
  done
}

has() { command -v "$1" >/dev/null; }
can_apt() { has apt-get && { ((EUID == 0)) || has sudo; }; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
say() { echo "tools: $*" >&2; }
fail() {
  say "$@"
  exit 1
}

if [[ ${1-} == --bin ]]; then
  echo "$cache/bin"
  exit
fi
groups=$(compgen -A function group_ | sed 's/^group_//' | xargs)
(($#)) || fail "name one or more groups: $groups"
for group; do
  has "group_$group" || fail "no group named $group; there are: $groups"
done

mkdir -p "$cache/bin"
if has flock; then # Two checkouts may run this at once.
  exec 9>"$cache/lock"
  flock 9
fi
scratch=$(mktemp -d "$cache/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
for group; do "group_$group"; done
