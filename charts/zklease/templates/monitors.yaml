{{- if .Values.serviceMonitor.enabled }}
{{- $labels := merge (dict) .Values.serviceMonitor.labels (include "zklease.labels" "metrics" | fromYaml) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: zklease-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "zklease.labels" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
{{- if .Values.sidecar.metricsPort }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: zklease-sidecars
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {zklease.dev/inject: "true"}
  podMetricsEndpoints:
    - port: zklease-metrics
{{- end }}
{{- end }}
