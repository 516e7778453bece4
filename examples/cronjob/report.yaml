# An hourly report that is skipped while anything else is making it. concurrencyPolicy: Forbid
# covers only this CronJob's own runs; the lock also covers a run by hand, or another workload.
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata: {name: report}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 * * * *"
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {zklease.dev/inject: "true"}
        spec:
          restartPolicy: Never
          containers:
            - name: app
              image: busybox:1.37
              # Without --max-hold, one run that hangs would make every later one skip.
              command: [/zklease/zklease, run, report, --skip-if-busy, --max-hold=50m, --]
              args: [sh, -c, 'echo started; sleep 1; echo finished']
