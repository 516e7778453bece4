---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zklease-operator
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - zklease-credentials
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - zklease-webhook
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - zklease.dev
  resources:
  - distributedlocks
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - zklease.dev
  resources:
  - distributedlocks/status
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zklease-operator
  namespace: zklease-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - zklease-zookeeper-0
  - zklease-zookeeper-1
  - zklease-zookeeper-2
  - zklease-zookeeper-3
  - zklease-zookeeper-4
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - zklease-state
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resourceNames:
  - zklease-webhook
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - apps
  resourceNames:
  - zklease-zookeeper
  resources:
  - statefulsets
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - zklease-operator
  resources:
  - leases
  verbs:
  - get
  - update
