# One resource stands for a lock on each order.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: orders}
spec: {keyed: true}
---
apiVersion: batch/v1
kind: Job
metadata: {name: orders}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {app: orders, zklease.dev/inject: "true"}
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: python:3.11-slim
          command: [python3, /app/worker.py]
          volumeMounts: [{name: code, mountPath: /app}]
      volumes: [{name: code, configMap: {name: orders-code}}]
