---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: local-@NUMBER@
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  local: {path: "@STATE@/volumes/@NUMBER@"}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node]}]
