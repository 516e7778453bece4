{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: zklease-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) .Values.dashboard.labels (include "zklease.labels" "metrics" | fromYaml) | toJson }}
data:
  zklease.json: |- {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
