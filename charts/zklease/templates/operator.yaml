{{- include "zklease.checkValues" . }}
{{- $redis := .Values.redis }}
{{- $external := .Values.externalZooKeeper -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zklease-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "operator" | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  {{- /* Nodes route to a new replica a moment after it is ready, and helm --wait must not return before. */}}
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "zklease.labels" "operator" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "zklease.labels" "operator" | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: zklease-operator
      # Their variables would begin with ZKLEASE_, like the operator's own.
      enableServiceLinks: false
      {{- include "zklease.pullSecrets" . | nindent 6 }}
      {{- include "zklease.placement" .Values.operator | nindent 6 }}
      {{- include "zklease.spread" "operator" | nindent 6 }}
      {{- if and (not $external.connect) (gt (int .Values.zookeeper.replicas) 1) }}
      initContainers:
        - name: quorum-secret
          {{- include "zklease.container" . | nindent 10 }}
          command: [zklease-operator, quorum-secret, $(NAMESPACE)]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
      {{- end }}
      containers:
        - name: operator
          {{- include "zklease.container" . | nindent 10 }}
          command: [zklease-operator]
          args:
            - --namespace=$(NAMESPACE)
            - --health-listen=:8081
            - --metrics-listen=:8080
            - {{ print "--zookeeper=" (include "zklease.connect" (dict "root" . "namespace" "$(NAMESPACE)")) | quote }}
            - --session-timeout={{ .Values.sidecar.sessionTimeout }}
            - --tick-time={{ $external.tickTime }}
            {{- if not $external.connect }}
            - --own-ensemble
            - --roll-ensemble
            {{- end }}
            {{- if $external.acceptSkipACL }}
            - --accept-skip-acl
            {{- end }}
            {{- range $external.allowedPaths }}
            - {{ print "--allowed-paths=" . | quote }}
            {{- end }}
            {{- if $external.credentialsSecret }}
            - --credentials-file=/etc/zklease/digest/credentials
            {{- end }}
            {{- if $external.tls.enabled }}
            - --tls
            {{- end }}
            {{- if $external.tls.caSecret }}
            - --tls-ca-file=/etc/zklease/ca/ca.crt
            {{- end }}
            {{- if $external.tls.clientSecret }}
            - --tls-cert-file=/etc/zklease/client/tls.crt
            - --tls-key-file=/etc/zklease/client/tls.key
            {{- end }}
            {{- range $flag, $value := dict "redis" $redis.address "redis-primary" $redis.primary "redis-database" $redis.database "redis-username" $redis.username "redis-tls" $redis.tls.enabled }}
            {{- if $value }}
            - {{ print "--" $flag "=" $value | quote }}
            {{- end }}
            {{- end }}
            {{- if $redis.passwordSecret }}
            - --redis-password-file=/etc/zklease/redis/password
            {{- end }}
            {{- if $redis.sentinelPasswordSecret }}
            - --redis-sentinel-password-file=/etc/zklease/sentinel/password
            {{- end }}
            {{- if $redis.tls.caSecret }}
            - --redis-tls-ca-file=/etc/zklease/redis-ca/ca.crt
            {{- end }}
            {{- if .Values.sidecar.inject }}
            - --sidecar-pull-policy={{ .Values.image.pullPolicy }}
            - --sidecar-metrics-port={{ .Values.sidecar.metricsPort }}
            - {{ print "--sidecar-resources=" (toJson .Values.sidecar.resources) | squote }}
            {{- range .Values.image.pullSecrets }}
            - {{ print "--sidecar-pull-secrets=" . | quote }}
            {{- end }}
            {{- end }}
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- if .Values.sidecar.inject }}
            - {name: ZKLEASE_SIDECAR_IMAGE, value: {{ include "zklease.image" . | quote }}}
            {{- end }}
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
      {{- $secrets := dict }}
      {{- range $dir, $name := dict "digest" $external.credentialsSecret "ca" $external.tls.caSecret "client" $external.tls.clientSecret "redis" $redis.passwordSecret "sentinel" $redis.sentinelPasswordSecret "redis-ca" $redis.tls.caSecret }}
      {{- if $name }}{{ $_ := set $secrets $dir $name }}{{ end }}
      {{- end }}
      {{- with $secrets }}
          volumeMounts:
            {{- range $dir, $_ := . }}
            - {name: {{ $dir }}, mountPath: /etc/zklease/{{ $dir }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $dir, $name := . }}
        - {name: {{ $dir }}, secret: {secretName: {{ quote $name }}}}
        {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: zklease-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "metrics" | nindent 4 }}
spec:
  selector: {{- include "zklease.labels" "operator" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
{{ include "zklease.disruptionBudget" (dict "component" "operator" "namespace" .Release.Namespace) }}
