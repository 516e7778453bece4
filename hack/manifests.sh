#!/usr/bin/env bash
# Keeps the chart and the kustomization alike: the chart gets controller-gen's output,
# and config/deploy is rendered from the chart.
set -euo pipefail
cd "$(dirname "$0")/.."

chart=charts/zklease
mkdir -p "$chart/generated" config/deploy
cp config/crd/zklease.dev_distributedlocks.yaml "$chart/generated/crd.yaml"
cp config/rbac/role.yaml "$chart/generated/role.yaml"

for name in operator rbac webhook zookeeper zookeeper-config zookeeper-network; do
  {
    echo "# Generated from $chart/templates/$name.yaml by make generate. DO NOT EDIT."
    helm template zklease "$chart" --namespace zklease-system --set image.repository=zklease \
      --show-only "templates/$name.yaml" | grep -Ev '^(# Source:|$)'
  } >"config/deploy/$name.yaml"
done
