#!/usr/bin/env bash
# Shows zklease's main job with kubectl and curl, and fails if a result is wrong.
# `make demo` runs it against a stack of its own, whose two sidecars stand for two pods.
set -euo pipefail

sidecars=("${SIDECAR_A:?run this with make demo}" "$SIDECAR_B")
pods=(pod-a pod-b)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

post() { curl -fsS --noproxy '*' -X POST -H 'Accept: text/plain' "$@"; }

# acquire POD LOCK [CURL OPTION...] prints the lease's id. POD is 0 or 1.
acquire() { post -d wait=60s "${@:3}" "${sidecars[$1]}/v1/locks/$2/acquire"; }

# release POD LEASE
release() { post "${sidecars[$1]}/v1/leases/$2/release"; }

step() { printf '\n== %s\n' "$*"; }

# check WHAT GOT WANT
check() {
  if [[ $2 != "$3" ]]; then
    echo "FAILED: $1: got $2, want $3" >&2
    exit 1
  fi
  echo "ok: $1: $2"
}

# workers COUNT FUNCTION runs that many at once, spread over the two pods.
workers() {
  local i pid pids=()
  for ((i = 0; i < $1; i++)); do
    "$2" $((i % 2)) "$i" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

# await_waiter POD LOCK returns once someone is queued for the lock.
await_waiter() {
  local deadline=$((SECONDS + 60))
  until curl -fsS --noproxy '*' "${sidecars[$1]}/v1/locks/$2" | tr -d ' \n' | grep -q '"waiters":\[{'; do
    ((SECONDS < deadline)) || check "a waiter for $2" none one
    sleep 0.02
  done
}

step "Declare a mutex and a semaphore"
kubectl apply -f - <<'YAML'
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: counter}
---
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: vendor-api}
spec: {type: Semaphore, permits: 3}
YAML
kubectl wait --for=condition=Ready --timeout=60s dlock/counter dlock/vendor-api

step "Two pods count a shared number down from 10, taking turns"
count_down() {
  local lease number
  for _ in 1 2 3 4 5; do
    lease=$(acquire "$1" counter)
    number=$(($(<number) - 1))
    # Hold on until the other pod has queued: first come, first served then makes them alternate.
    if ((number > 0)); then await_waiter "$1" counter; fi
    echo "$number" >number
    echo "${pods[$1]} $number" | tee -a turns
    release "$1" "$lease"
  done
}
echo 10 >number
workers 2 count_down
check "the numbers" "$(cut -d ' ' -f 2 turns | xargs)" "9 8 7 6 5 4 3 2 1 0"
check "turns taken" "$(cut -d ' ' -f 1 turns | uniq | wc -l | xargs)" 10

step "30 workers add 1 to a file, five times each"
increment() {
  local lease total
  for _ in 1 2 3 4 5; do
    lease=$(acquire "$1" counter)
    total=$(<total)
    sleep 0.005 # Without the lock, others would read the same total meanwhile.
    echo $((total + 1)) >total
    release "$1" "$lease"
  done
}
echo 0 >total
workers 30 increment
check "the total" "$(<total)" 150

step "12 workers call an API that allows three at a time"
call_vendor() {
  local lease
  lease=$(acquire "$1" vendor-api)
  echo 1 >>visits
  # The first three stay until a fourth has had to queue.
  if [[ ! -e full ]]; then
    until [[ -e full ]] || (($(grep -c '^1' visits) >= 3)); do sleep 0.02; done
    await_waiter "$1" vendor-api
    touch full
  fi
  sleep 0.2
  echo -1 >>visits
  release "$1" "$lease"
}
workers 12 call_vendor
check "the most inside at once" "$(awk '{ inside += $1; if (inside > most) most = inside } END { print most }' visits)" 3

step "kubectl shows who holds a lock"
lease=$(acquire 0 counter -d owner=demo)
kubectl wait --for=jsonpath='{.status.holders[0].owner}'=demo --timeout=60s dlock/counter >/dev/null
kubectl wait --for=jsonpath='{.status.held}'=0 --timeout=60s dlock/vendor-api >/dev/null
kubectl get dlock
check "the holder" "$(kubectl get dlock counter -o jsonpath='{.status.holders[*].pod}')" pod-a

step "Another pod tries once, and is told who holds it"
status=$(curl -sS --noproxy '*' -o problem -w '%{http_code}' -d wait=0 "${sidecars[1]}/v1/locks/counter/acquire")
cat problem
check "the status" "$status" 409
release 0 "$lease"

step "All results are right. To try it yourself: make up"
