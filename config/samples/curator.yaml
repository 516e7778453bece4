# The same lock as Curator's new InterProcessMutex(client, "/curator/lock").
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: curator-lock
spec:
  type: ReentrantMutex
  path: /curator/lock
  access: Open
