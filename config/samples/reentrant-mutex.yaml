# One holder at a time, which may take the lock again with the reenter option.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: inventory
spec:
  type: ReentrantMutex
