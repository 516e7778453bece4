# shellcheck shell=bash disable=SC2034 # The variables are for the scripts that source this.
# What the scripts of the test node share.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
state=$root/.local/node
archives=$root/.local/images

NODE_ADDRESS=10.200.0.1
POD_RANGE=10.244.0.0/24
SERVICE_RANGE=10.96.0.0/16
PAUSE_IMAGE=localhost/pause:1

PATH=$("$root/hack/tools.sh" --bin):$PATH:/usr/sbin:/sbin
export KUBECONFIG=$state/super-admin.conf KUBECACHEDIR=$state/kubectl-cache

fail() {
  echo "node: $*" >&2
  exit 1
}

# await COMMAND...: retries it quietly for up to two minutes.
await() {
  local deadline=$((SECONDS + 120))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "gave up on: $*; the logs are in $state/log"
    sleep 0.3
  done
}
