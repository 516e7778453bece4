# The chart's defaults, without Helm. Name your image in an overlay: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd/zklease.dev_distributedlocks.yaml
  - rbac/role.yaml
  - deploy/rbac.yaml
  - deploy/operator.yaml
  - deploy/webhook.yaml
  - deploy/zookeeper.yaml
  - deploy/zookeeper-config.yaml
  - deploy/zookeeper-network.yaml
configurations:
  - sidecar-image.yaml
