{{- if .Values.sidecar.inject -}}
apiVersion: zklease.dev/v1alpha1
kind: DistributedLock
metadata:
  name: zklease-test
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "test" | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: v1
kind: Pod
metadata:
  name: zklease-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "zklease.labels" "test" | nindent 4 }}
    zklease.dev/inject: "true"
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "zklease.placement" .Values.operator | nindent 2 }}
  containers:
    - name: take-a-lock
      {{- include "zklease.container" . | nindent 6 }}
      command: [/zklease/zklease, run, zklease-test, --wait, 60s, --, /zklease/zklease, status, zklease-test]
{{- end }}
