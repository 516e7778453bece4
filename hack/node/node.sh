#!/usr/bin/env bash
# A real one-node Kubernetes cluster that needs no Docker and no registry. It has namespaces of
# its own and no route out, and takes root on Linux with cgroup v1.
#
#   node.sh up               starts it afresh
#   node.sh load ARCHIVE...  gives it images; see images.sh
#   node.sh run COMMAND...   runs a command on its network, with KUBECONFIG set
#   node.sh down             ends it; its logs stay in .local/node/log
set -euo pipefail
# shellcheck source=hack/node/common.sh
. "$(dirname "$0")/common.sh"

start_time() { cut -d ' ' -f 22 "/proc/$1/stat" 2>/dev/null; }

# Prints the id of the node's pid 1. The start time tells it from a later process with that id.
init_pid() {
  local pid started
  [[ -e $state/init ]] && read -r pid started <"$state/init" &&
    [[ $(start_time "$pid") == "$started" ]] && echo "$pid"
}

has_ended() { ! init_pid; }

has_booted() { [[ -e $state/ready ]] || has_ended; }

# The node's cgroups lie below the caller's, so that the caller's limits bind every pod.
make_cgroups() {
  local controllers path dir name
  name=zklease-node-$$
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    dir=/sys/fs/cgroup/${controllers:-unified}${path%/}/$name
    mkdir "$dir"
    echo "$dir" >>"$state/cgroups"
    if [[ $controllers == cpuset ]]; then
      cp "$dir"/../cpuset.{cpus,mems} "$dir"
    fi
  done </proc/self/cgroup
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

up() {
  ((EUID == 0)) || fail "it takes root; or use a kind cluster: make e2e KIND_CLUSTER=NAME"
  [[ -d /sys/fs/cgroup/memory ]] || fail "it takes cgroup v1; use a kind cluster: make e2e KIND_CLUSTER=NAME"
  down
  rm -rf "$state"
  mkdir -p "$state/log"
  make_cgroups
  (
    while read -r dir; do echo "$BASHPID" >"$dir/cgroup.procs"; done <"$state/cgroups"
    exec setsid unshare --net --mount --pid --uts --ipc --cgroup --mount-proc --fork --kill-child "$here/init.sh"
  ) </dev/null &>"$state/log/init.log" &
  local pid
  await pgrep --parent $!
  pid=$(pgrep --parent $!)
  echo "$pid $(start_time "$pid")" >"$state/init"
  await has_booted
  [[ -e $state/ready ]] || fail "it did not start: $(tail "$state/log/init.log")"
}

# When pid 1 goes, the kernel ends every other process of the node, and drops its mounts and links.
down() {
  local pid dir
  if pid=$(init_pid); then
    kill -KILL "$pid"
    await has_ended
  fi
  if [[ -e $state/cgroups ]]; then
    while read -r dir; do await remove_cgroup "$dir"; done <"$state/cgroups"
  fi
  rm -rf "${state:?}"/{init,ready,cgroups,lib,etcd,volumes}
}

enter() {
  local pid
  pid=$(init_pid) || fail "it is not running: start it with $0 up"
  nsenter --target "$pid" "$@"
}

load() {
  local archive
  for archive; do
    enter --mount ctr --namespace k8s.io images import - <"$archive" >/dev/null
  done
}

case ${1-} in
up | down | load) "$@" ;;
run) enter --net -- "${@:2}" ;;
*) fail "say up, load ARCHIVE..., run COMMAND... or down" ;;
esac
