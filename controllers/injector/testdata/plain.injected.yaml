metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: zklease-cli
  labels:
    zklease.dev/inject: "true"
spec:
  containers:
  - env:
    - name: ZKLEASE_URL
      value: http://127.0.0.1:7070
    - name: ZKLEASE_CONTAINER
      value: app
    image: app
    name: app
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
      readOnly: true
  initContainers:
  - args:
    - sidecar
    env:
    - name: ZKLEASE_NAMESPACE
      valueFrom:
        fieldRef:
          fieldPath: metadata.namespace
    - name: ZKLEASE_POD
      valueFrom:
        fieldRef:
          fieldPath: metadata.name
    - name: ZKLEASE_POD_UID
      valueFrom:
        fieldRef:
          fieldPath: metadata.uid
    - name: ZKLEASE_MEMORY_LIMIT_MIB
      valueFrom:
        resourceFieldRef:
          divisor: 1Mi
          resource: limits.memory
    - name: ZKLEASE_LISTEN
      value: 127.0.0.1:7070
    - name: ZKLEASE_ZOOKEEPER
      value: zk-0:2181,zk-1:2181/locks
    - name: ZKLEASE_SESSION_TIMEOUT
      value: 15s
    - name: ZKLEASE_TICK_TIME
      value: 2s
    - name: ZKLEASE_CREDENTIALS_FILE
      value: /etc/zklease/credentials
    image: zklease:1
    imagePullPolicy: IfNotPresent
    lifecycle:
      postStart:
        exec:
          command:
          - zklease
          - pod
          - copy-cli
          - /zklease
          - --await
          - http://127.0.0.1:7070
    name: zklease-sidecar
    resources:
      limits:
        cpu: 500m
        memory: 256Mi
      requests:
        cpu: 10m
        memory: 32Mi
    restartPolicy: Always
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
    - mountPath: /etc/zklease
      name: zklease-credentials
      readOnly: true
  volumes:
  - emptyDir: {}
    name: zklease-cli
  - name: zklease-credentials
    secret:
      secretName: zklease-credentials
