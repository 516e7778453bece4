{{- if .Values.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: zklease
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) .Values.alerts.labels (include "zklease.labels" "metrics" | fromYaml) | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
