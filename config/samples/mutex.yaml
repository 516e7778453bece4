# One holder at a time.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: db-migration
