#!/usr/bin/env bash
# Builds the image, packages the chart and runs test/e2e: on a node that it starts and stops, or on
# the kind cluster that KIND_CLUSTER names. Arguments go to go test, such as -run TestJob.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$(hack/tools.sh --bin):$PATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
released=$(hack/released.sh)
export E2E_IMAGE=localhost/zklease:e2e E2E_KUBECONFIG E2E_CHART
export E2E_RELEASED_IMAGE=localhost/zklease:released E2E_RELEASED_CHART=$released/charts/zklease
runner=()

if [[ -n ${KIND_CLUSTER-} ]]; then
  hack/tools.sh stack helm
  E2E_KUBECONFIG=$scratch/kubeconfig
  kind get kubeconfig --name "$KIND_CLUSTER" >"$E2E_KUBECONFIG"
  docker build --build-arg VERSION=e2e --tag "$E2E_IMAGE" .
  docker build --build-arg VERSION=released --tag "$E2E_RELEASED_IMAGE" "$released"
  kind load docker-image --name "$KIND_CLUSTER" "$E2E_IMAGE" "$E2E_RELEASED_IMAGE"
else
  hack/tools.sh node
  trap 'hack/node/node.sh down; rm -rf "$scratch"' EXIT
  hack/node/node.sh up
  hack/node/images.sh
  hack/node/node.sh load .local/images/*.tar
  E2E_KUBECONFIG=$(hack/node/node.sh run printenv KUBECONFIG)
  # Only the test runs on the node's network: the compiler may need to fetch modules.
  runner=(-exec "'$PWD/hack/node/node.sh' run")
fi

helm package charts/zklease --destination "$scratch" >/dev/null
E2E_CHART=$(echo "$scratch"/zklease-*.tgz)
echo "e2e: the cluster is ready after ${SECONDS}s"
go test -tags e2e "${runner[@]}" ./test/e2e -count 1 -parallel 8 -timeout 25m -v "$@"
