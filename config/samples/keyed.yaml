# A mutex for each order: callers name theirs with the key option.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: orders
spec:
  keyed: true
