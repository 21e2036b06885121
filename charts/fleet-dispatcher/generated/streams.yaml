# Written by `make generated`.
apiVersion: v1
kind: Service
metadata:
  name: fleet-dispatcher-streams
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
spec:
  selector: {fleet-dispatcher.dev/leader: 'true'}
  ports:
  - {name: streams, port: 443, targetPort: streams}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-dispatcher-streams
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
rules:
- apiGroups: ['']
  resources: [services/proxy]
  verbs: [get]
  resourceNames: ['https:fleet-dispatcher-streams:streams']
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-dispatcher-streams
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleet-dispatcher-streams}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated'}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-dispatcher-leader
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
rules:
- apiGroups: ['']
  resources: [pods]
  verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-dispatcher-leader
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
  namespace: fleet-dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleet-dispatcher-leader}
subjects:
- {kind: ServiceAccount, name: fleet-dispatcher, namespace: fleet-dispatcher}
