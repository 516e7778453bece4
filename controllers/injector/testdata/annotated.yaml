# Runs as root, tunes everything, and has a field that our types do not know.
metadata:
  labels: {zklease.dev/inject: "true"}
  annotations:
    zklease.dev/inject: "true"
    zklease.dev/port: " 7171 "
    zklease.dev/metrics-port: "9171"
    zklease.dev/session-timeout: "30"
    zklease.dev/cpu-request: 50m
    zklease.dev/cpu-limit: none
    zklease.dev/memory-request: 64Mi
    zklease.dev/memory-limit: 1Gi
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: scratch
spec:
  securityContext: {runAsUser: 0}
  initContainers:
    - {name: migrate, image: app, fieldOfALaterKubernetes: kept}
  containers:
    - name: app
      image: app
      ports: [{containerPort: 7070}, {containerPort: 7171, protocol: UDP}]
      env:
        - {name: LOCKS, value: $(ZKLEASE_URL)/v1/locks}
        - {name: ZKLEASE_CONTAINER, value: copied-from-another}
      volumeMounts: [{name: scratch, mountPath: /tmp}]
  volumes:
    - {name: scratch, emptyDir: {}}
