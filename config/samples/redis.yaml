# A mutex for each key, in Redis: quicker, and a failover can grant one twice.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: thumbnails
spec:
  backend: Redis
  keyed: true
