{{- /* With the operator gone, its finalizer would keep every namespace that has a lock from being deleted. */}}
{{- define "zklease.uninstallMetadata" -}}
name: zklease-uninstall
labels: {{- include "zklease.labels" "uninstall" | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "zklease.uninstallMetadata" . | nindent 2 }}
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "zklease.uninstallMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [zklease.dev], resources: [distributedlocks], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "zklease.uninstallMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: zklease-uninstall}
subjects:
  - {kind: ServiceAccount, name: zklease-uninstall, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "zklease.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
  namespace: {{ quote .Release.Namespace }}
spec:
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- include "zklease.labels" "uninstall" | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: zklease-uninstall
      restartPolicy: OnFailure
      {{- include "zklease.pullSecrets" . | nindent 6 }}
      {{- include "zklease.placement" .Values.operator | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "zklease.container" . | nindent 10 }}
          command: [zklease-operator, uninstall]
