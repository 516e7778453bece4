# Many readers or one writer.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: search-index
spec:
  type: ReadWrite
