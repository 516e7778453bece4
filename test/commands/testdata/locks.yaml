apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: db}
---
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: orders}
spec: {keyed: true}
---
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: config}
spec: {type: ReadWrite}
---
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: vendor}
spec: {type: Semaphore, permits: 3}
