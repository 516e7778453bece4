# Generated from charts/zklease/templates/zookeeper.yaml by make generate. DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zklease-zookeeper
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: zklease
      app.kubernetes.io/component: zookeeper
---
apiVersion: v1
kind: Service
metadata:
  name: zklease-zookeeper
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
spec:
  clusterIP: None
  # Members become ready only after they have found each other.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
  ports:
    - {name: tcp-client, port: 2181}
---
# A member's pod comes back at a new address, which DNS caches hide for half a minute. This one never changes.
apiVersion: v1
kind: Service
metadata:
  # The pod's own name would resolve to the pod, inside it.
  name: zklease-zookeeper-0-server
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
  annotations:
    # Running members and sidecars know no other name, whatever chart Helm rolls back to.
    helm.sh/resource-policy: keep
spec:
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: zklease-zookeeper-0
  ports:
    - {name: tcp-client, port: 2181}
    - {name: tcp-quorum, port: 2888}
    - {name: tcp-election, port: 3888}
---
# A member's pod comes back at a new address, which DNS caches hide for half a minute. This one never changes.
apiVersion: v1
kind: Service
metadata:
  # The pod's own name would resolve to the pod, inside it.
  name: zklease-zookeeper-1-server
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
  annotations:
    # Running members and sidecars know no other name, whatever chart Helm rolls back to.
    helm.sh/resource-policy: keep
spec:
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: zklease-zookeeper-1
  ports:
    - {name: tcp-client, port: 2181}
    - {name: tcp-quorum, port: 2888}
    - {name: tcp-election, port: 3888}
---
# A member's pod comes back at a new address, which DNS caches hide for half a minute. This one never changes.
apiVersion: v1
kind: Service
metadata:
  # The pod's own name would resolve to the pod, inside it.
  name: zklease-zookeeper-2-server
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
  annotations:
    # Running members and sidecars know no other name, whatever chart Helm rolls back to.
    helm.sh/resource-policy: keep
spec:
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: zklease-zookeeper-2
  ports:
    - {name: tcp-client, port: 2181}
    - {name: tcp-quorum, port: 2888}
    - {name: tcp-election, port: 3888}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zklease-zookeeper
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
spec:
  serviceName: zklease-zookeeper
  replicas: 3
  podManagementPolicy: Parallel
  # Kubernetes would restart the last member even while another is down, so the operator does it.
  updateStrategy: {type: OnDelete, rollingUpdate: null}
  # With the probe's delay, this outlasts a DNS cache, for whoever still calls a member by its pod's name.
  minReadySeconds: 20
  selector:
    matchLabels:
      app.kubernetes.io/name: zklease
      app.kubernetes.io/component: zookeeper
      # A selector cannot change, and so neither can the size: new, empty members could
      # form a quorum of their own beside the old one.
      zklease.dev/ensemble-size: "3"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zklease
        app.kubernetes.io/component: zookeeper
        zklease.dev/ensemble-size: "3"
      annotations:
        checksum/config: 846650628e2fcd0ddf0f3a2918c6ea4653dec25a2c8c63f1506002208ae0cace
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {"fsGroup":1000,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":1000,"runAsUser":1000}
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: zklease
              app.kubernetes.io/component: zookeeper
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: zklease
                    app.kubernetes.io/component: zookeeper
      containers:
        - name: zookeeper
          image: "docker.io/library/zookeeper:3.9.4"
          command: [bash, -e, /config/start.sh]
          env:
            - {name: JMXDISABLE, value: "true"}
            - name: JVMFLAGS
              value: >-
                -Xmx512m
                -XX:+ExitOnOutOfMemoryError
                -Djava.security.auth.login.config=/quorum/jaas.conf
                -Dzookeeper.fips-mode=false
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
          readinessProbe:
            exec: {command: [bash, -e, /config/status.sh, "^Mode:"]}
            # Evictions wait only for this. By the third, DNS has the first member's new address.
            initialDelaySeconds: 15
            periodSeconds: 3
            timeoutSeconds: 5
          # Any answer will do: a restart does not bring a lost quorum back.
          livenessProbe:
            exec: {command: [bash, -e, /config/status.sh, .]}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          resources: {"limits":{"memory":"768Mi"},"requests":{"cpu":"100m","memory":"768Mi"}}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: scratch, mountPath: /logs}
            - {name: quorum, mountPath: /quorum, readOnly: true}
      volumes:
        - {name: config, configMap: {name: zklease-zookeeper-size-3}}
        - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        # The operator's init container makes this Secret.
        - {name: quorum, secret: {secretName: zklease-quorum}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: "10Gi"}}
