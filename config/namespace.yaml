apiVersion: v1
kind: Namespace
metadata:
  name: zklease-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
