metadata:
  labels: {zklease.dev/inject: "true"}
spec:
  initContainers:
    - {name: proxy, image: proxy, restartPolicy: Always}
    - {name: zklease-sidecar, image: mirror.example/zklease, restartPolicy: Always}
  containers:
    - name: app
      image: app
      env: [{name: ZKLEASE_URL, value: "http://localhost:7171"}]
