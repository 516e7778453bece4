# One limit for this namespace and two others.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: gpu-licences
spec:
  type: Semaphore
  permits: 8
  sharedWith: [research, rendering]
