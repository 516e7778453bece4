# Generated from charts/zklease/templates/zookeeper-network.yaml by make generate. DO NOT EDIT.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: zklease-zookeeper
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: zklease
      app.kubernetes.io/component: zookeeper
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2181}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: zklease
              app.kubernetes.io/component: operator
        - namespaceSelector: {}
          podSelector:
            matchLabels: {zklease.dev/inject: "true"}
    - ports: [{port: 2888}, {port: 3888}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: zklease
              app.kubernetes.io/component: zookeeper
