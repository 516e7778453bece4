{{- if not .Values.externalZooKeeper.connect }}
{{- $zookeeper := .Values.zookeeper }}
{{- $quorum := gt (int $zookeeper.replicas) 1 -}}
apiVersion: v1
kind: Service
metadata:
  name: zklease-zookeeper
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "zookeeper" | nindent 4 }}
spec:
  clusterIP: None
  # Members become ready only after they have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "zklease.labels" "zookeeper" | nindent 4 }}
  ports:
    - {name: tcp-client, port: 2181}
{{- range until (int $zookeeper.replicas) }}
---
# A member's pod comes back at a new address, which DNS caches hide for half a minute. This one never changes.
apiVersion: v1
kind: Service
metadata:
  # The pod's own name would resolve to the pod, inside it.
  name: zklease-zookeeper-{{ . }}-server
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "zklease.labels" "zookeeper" | nindent 4 }}
  annotations:
    # Running members and sidecars know no other name, whatever chart Helm rolls back to.
    helm.sh/resource-policy: keep
spec:
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: zklease-zookeeper-{{ . }}
  ports:
    - {name: tcp-client, port: 2181}
    - {name: tcp-quorum, port: 2888}
    - {name: tcp-election, port: 3888}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zklease-zookeeper
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "zookeeper" | nindent 4 }}
spec:
  serviceName: zklease-zookeeper
  replicas: {{ $zookeeper.replicas }}
  podManagementPolicy: Parallel
  # Kubernetes would restart the last member even while another is down, so the operator does it.
  updateStrategy: {type: OnDelete, rollingUpdate: null}
  # With the probe's delay, this outlasts a DNS cache, for whoever still calls a member by its pod's name.
  minReadySeconds: 20
  selector:
    matchLabels:
      {{- include "zklease.labels" "zookeeper" | nindent 6 }}
      # A selector cannot change, and so neither can the size: new, empty members could
      # form a quorum of their own beside the old one.
      zklease.dev/ensemble-size: {{ quote $zookeeper.replicas }}
  template:
    metadata:
      labels:
        {{- include "zklease.labels" "zookeeper" | nindent 8 }}
        zklease.dev/ensemble-size: {{ quote $zookeeper.replicas }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/zookeeper-config.yaml") . | sha256sum }}
        {{- with $zookeeper.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{ merge (dict "fsGroupChangePolicy" "OnRootMismatch") ($zookeeper.podSecurityContext | default dict) | toJson }}
      {{- include "zklease.pullSecrets" . | nindent 6 }}
      {{- include "zklease.placement" $zookeeper | nindent 6 }}
      {{- include "zklease.spread" "zookeeper" | nindent 6 }}
      containers:
        - name: zookeeper
          image: {{ quote $zookeeper.image }}
          command: [bash, -e, /config/start.sh]
          env:
            - {name: JMXDISABLE, value: "true"}
            - name: JVMFLAGS
              value: >-
                -Xmx{{ $zookeeper.heap }}
                -XX:+ExitOnOutOfMemoryError
                {{- if $quorum }}
                -Djava.security.auth.login.config=/quorum/jaas.conf
                {{- /* FIPS mode, on by default, forbids the digest that members log in with. */}}
                -Dzookeeper.fips-mode=false
                {{- end }}
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
          readinessProbe:
            exec: {command: [bash, -e, /config/status.sh, "^Mode:"]}
            {{- if $quorum }}
            # Evictions wait only for this. By the third, DNS has the first member's new address.
            initialDelaySeconds: 15
            {{- end }}
            periodSeconds: 3
            timeoutSeconds: 5
          # Any answer will do: a restart does not bring a lost quorum back.
          livenessProbe:
            exec: {command: [bash, -e, /config/status.sh, .]}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          resources: {{ toJson $zookeeper.resources }}
          {{- include "zklease.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: scratch, mountPath: /logs}
            {{- if $quorum }}
            - {name: quorum, mountPath: /quorum, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: zklease-zookeeper-size-{{ $zookeeper.replicas }}}}
        - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- if $quorum }}
        # The operator's init container makes this Secret.
        - {name: quorum, secret: {secretName: zklease-quorum}}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $zookeeper.storage.size }}}}
        {{- with $zookeeper.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
---
{{ include "zklease.disruptionBudget" (dict "component" "zookeeper" "namespace" .Release.Namespace) }}
{{- end }}
