# Two replicas, of which one leads. The other waits in the queue, and takes over as soon as the
# leader's process has ended. A leader that loses the lock is ended, restarted, and queues again.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: scheduler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app: scheduler}
  template:
    metadata:
      labels: {app: scheduler, zklease.dev/inject: "true"}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [/zklease/zklease, run, scheduler, --]
          args:
            - sh
            - -c
            - |
              trap 'echo stepping down; exit' TERM
              echo "leading with token $ZKLEASE_TOKEN"
              sleep 365d & wait
          # Readiness must not depend on leading: a rolling update would wait for ever for a new
          # pod to be ready while an old one leads.
