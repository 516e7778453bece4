metadata:
  labels: {zklease.dev/inject: "true"}
spec:
  containers:
    - {name: app, image: app}
