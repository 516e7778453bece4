# Every replica migrates before it serves, one at a time. The first does the work, and the rest find none left.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: migrations}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop, zklease.dev/inject: "true"}
    spec:
      initContainers:
        - name: migrate
          image: busybox:1.37
          # A migration that is killed half-way can do more harm than one that overlaps, hence --on-lost.
          command: [/zklease/zklease, run, migrations, --on-lost=continue, --]
          # Put your own here, such as [flyway, migrate].
          args: [sh, -c, 'echo started; sleep 3; echo finished']
      containers:
        - name: app
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; echo serving; sleep 365d & wait']
