# Written by `make generated`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-dispatcher-retention
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
rules:
- apiGroups: [batch]
  resources: [jobs]
  verbs: [delete]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [delete]
- apiGroups: [kubeflow.org]
  resources: [mpijobs, pytorchjobs, tfjobs, xgboostjobs]
  verbs: [delete]
- apiGroups: [ray.io]
  resources: [rayjobs]
  verbs: [delete]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [delete]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-dispatcher-retention
  labels: {app.kubernetes.io/part-of: fleet-dispatcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleet-dispatcher-retention}
subjects:
- {kind: ServiceAccount, name: fleet-dispatcher, namespace: fleet-dispatcher}
