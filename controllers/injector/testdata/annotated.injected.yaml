metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: scratch,zklease-cli
    zklease.dev/cpu-limit: none
    zklease.dev/cpu-request: 50m
    zklease.dev/inject: "true"
    zklease.dev/memory-limit: 1Gi
    zklease.dev/memory-request: 64Mi
    zklease.dev/metrics-port: "9171"
    zklease.dev/port: ' 7171 '
    zklease.dev/session-timeout: "30"
  labels:
    zklease.dev/inject: "true"
spec:
  containers:
  - env:
    - name: ZKLEASE_URL
      value: http://127.0.0.1:7171
    - name: LOCKS
      value: $(ZKLEASE_URL)/v1/locks
    - name: ZKLEASE_CONTAINER
      value: app
    image: app
    name: app
    ports:
    - containerPort: 7070
    - containerPort: 7171
      protocol: UDP
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
      readOnly: true
    - mountPath: /tmp
      name: scratch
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
      value: 127.0.0.1:7171
    - name: ZKLEASE_ZOOKEEPER
      value: zk-0:2181,zk-1:2181/locks
    - name: ZKLEASE_SESSION_TIMEOUT
      value: 30s
    - name: ZKLEASE_TICK_TIME
      value: 2s
    - name: ZKLEASE_CREDENTIALS_FILE
      value: /etc/zklease/credentials
    - name: ZKLEASE_METRICS_LISTEN
      value: :9171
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
          - http://127.0.0.1:7171
    name: zklease-sidecar
    ports:
    - containerPort: 9171
      name: zklease-metrics
    resources:
      limits:
        memory: 1Gi
      requests:
        cpu: 50m
        memory: 64Mi
    restartPolicy: Always
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      runAsUser: 65532
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
    - mountPath: /etc/zklease
      name: zklease-credentials
      readOnly: true
  - env:
    - name: ZKLEASE_URL
      value: http://127.0.0.1:7171
    - name: ZKLEASE_CONTAINER
      value: migrate
    fieldOfALaterKubernetes: kept
    image: app
    name: migrate
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
      readOnly: true
  securityContext:
    runAsUser: 0
  volumes:
  - emptyDir: {}
    name: zklease-cli
  - name: zklease-credentials
    secret:
      secretName: zklease-credentials
  - emptyDir: {}
    name: scratch
