metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: zklease-cli
  labels:
    zklease.dev/inject: "true"
spec:
  containers:
  - env:
    - name: ZKLEASE_CONTAINER
      value: app
    - name: ZKLEASE_URL
      value: http://localhost:7171
    image: app
    name: app
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
      readOnly: true
  initContainers:
  - env:
    - name: ZKLEASE_URL
      value: http://127.0.0.1:7070
    - name: ZKLEASE_CONTAINER
      value: proxy
    image: proxy
    name: proxy
    restartPolicy: Always
    volumeMounts:
    - mountPath: /zklease
      name: zklease-cli
      readOnly: true
  - image: mirror.example/zklease
    name: zklease-sidecar
    restartPolicy: Always
  volumes:
  - emptyDir: {}
    name: zklease-cli
  - name: zklease-credentials
    secret:
      secretName: zklease-credentials
