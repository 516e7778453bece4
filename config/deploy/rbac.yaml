# Generated from charts/zklease/templates/rbac.yaml by make generate. DO NOT EDIT.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: zklease-operator
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zklease-edit
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: roles
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [zklease.dev]
    resources: [distributedlocks]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [zklease-operator], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zklease-view
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: roles
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [zklease.dev]
    resources: [distributedlocks]
    verbs: [get, list, watch]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [zklease-operator], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zklease-operator
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: zklease-operator}
subjects:
  - {kind: ServiceAccount, name: zklease-operator, namespace: "zklease-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zklease-operator
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: zklease-operator}
subjects:
  - {kind: ServiceAccount, name: zklease-operator, namespace: "zklease-system"}
