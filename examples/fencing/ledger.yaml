# No lock can stop a paused holder from waking and writing. Its token lets the database refuse it.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: ledger}
---
apiVersion: batch/v1
kind: Job
metadata: {name: writers}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app: writers, zklease.dev/inject: "true"}
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: postgres:15
          command: [sh, /scripts/story.sh]
          env:
            - {name: PGHOST, value: postgres}
            - {name: PGUSER, value: postgres}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}
          volumeMounts: [{name: scripts, mountPath: /scripts}]
      volumes: [{name: scripts, configMap: {name: ledger-scripts}}]
