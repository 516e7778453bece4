apiVersion: v1
kind: ServiceAccount
metadata:
  name: zklease-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "operator" | nindent 4 }}
{{- range $role := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: zklease-operator
  {{- if eq $role "Role" }}
  namespace: {{ quote $.Release.Namespace }}
  {{- end }}
  labels: {{- include "zklease.labels" "operator" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: zklease-operator}
subjects:
  - {kind: ServiceAccount, name: zklease-operator, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- /* kubectl zklease reads the leader's Lease, to say when status is stale. */}}
{{- $seeLeader := "{apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [zklease-operator], verbs: [get]}" }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zklease-{{ $role }}
  labels:
    {{- include "zklease.labels" "roles" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [zklease.dev]
    resources: [distributedlocks]
    verbs: [{{ $verbs }}]
  - {{ $seeLeader }}
{{- end }}
{{- with .Values.operator.leaseReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zklease-see-leader
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "zklease.labels" "roles" | nindent 4 }}
rules:
  - {{ $seeLeader }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zklease-see-leader
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "zklease.labels" "roles" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: zklease-see-leader}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
