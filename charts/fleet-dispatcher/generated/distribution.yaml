# Written by `make generated`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-dispatcher-distribution
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
rules:
- apiGroups: ['*']
  resources: ['*']
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [pods]
  verbs: [delete]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-dispatcher-distribution
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleet-dispatcher-distribution}
subjects:
- {kind: ServiceAccount, name: fleet-dispatcher, namespace: fleet-dispatcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-dispatcher-distribution
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
rules:
- apiGroups: ['']
  resources: [secrets]
  verbs: [create, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-dispatcher-distribution
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleet-dispatcher-distribution}
subjects:
- {kind: ServiceAccount, name: fleet-dispatcher, namespace: fleet-dispatcher}
