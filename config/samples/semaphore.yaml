# Three at a time. Edit permits to change that while the lock is in use.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: vendor-api
spec:
  type: Semaphore
  permits: 3
