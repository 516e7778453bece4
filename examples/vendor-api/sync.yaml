# Four workers, and a vendor that allows three calls at a time. To change the limit while they run:
#   kubectl patch dlock vendor-api --type merge -p '{"spec": {"permits": 5}}'
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: vendor-api}
spec: {type: Semaphore, permits: 3}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sync}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {app: sync, zklease.dev/inject: "true"}
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: busybox:1.37
          command: [/zklease/zklease, run, vendor-api, --wait=10m, --]
          args: [sh, -c, 'echo started; sleep 3; echo finished']
