apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: db, namespace: platform}
spec: {sharedWith: [shop]}
