# Generated from charts/zklease/templates/operator.yaml by make generate. DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zklease-operator
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: zklease
      app.kubernetes.io/component: operator
---
apiVersion: v1
kind: Service
metadata:
  name: zklease-metrics
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zklease-operator
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
spec:
  replicas: 2
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: zklease
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zklease
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: zklease-operator
      # Their variables would begin with ZKLEASE_, like the operator's own.
      enableServiceLinks: false
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: zklease
              app.kubernetes.io/component: operator
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: zklease
                    app.kubernetes.io/component: operator
      initContainers:
        - name: quorum-secret
          image: "zklease:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          command: [zklease-operator, quorum-secret, $(NAMESPACE)]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
      containers:
        - name: operator
          image: "zklease:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          command: [zklease-operator]
          args:
            - --namespace=$(NAMESPACE)
            - --health-listen=:8081
            - --metrics-listen=:8080
            - "--zookeeper=zklease-zookeeper-0-server.$(NAMESPACE).svc:2181,zklease-zookeeper-1-server.$(NAMESPACE).svc:2181,zklease-zookeeper-2-server.$(NAMESPACE).svc:2181"
            - --session-timeout=15s
            - --tick-time=2s
            - --own-ensemble
            - --roll-ensemble
            - --sidecar-pull-policy=IfNotPresent
            - --sidecar-metrics-port=0
            - '--sidecar-resources={"limits":{"cpu":"500m","memory":"256Mi"},"requests":{"cpu":"10m","memory":"32Mi"}}'
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: ZKLEASE_SIDECAR_IMAGE, value: "zklease:0.1.0"}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The webhook answers until the Service has stopped sending it requests.
            preStop: {sleep: {seconds: 5}}
