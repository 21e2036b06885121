# Six replicas, four on east and two on west, with the ConfigMap that they mount and a Service.
# West pulls from its own mirror. The policies come first, so that the hub never starts a pod itself.
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: west-mirror
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: embedder}
  overrideRules:
    - targetCluster:
        clusterNames: [west]
      overriders:
        imageOverrider:
          - {component: Registry, operator: replace, value: mirror.west.example.com}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: embedder
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: embedder}
    - {apiVersion: v1, kind: Service, name: embedder}
  propagateDeps: true
  dependentOverrides: [west-mirror]
  placement:
    clusterAffinity:
      clusterNames: [east, west]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [east]}, weight: 2}
          - {targetCluster: {clusterNames: [west]}, weight: 1}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: embedder
data:
  BATCH_SIZE: "64"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 6
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      containers:
        - name: server
          image: registry.example.com/ml/embedder:1.4
          envFrom:
            - configMapRef: {name: embedder}
          resources:
            requests: {cpu: "2", memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: embedder
spec:
  selector: {app: embedder}
  ports:
    - {port: 80, targetPort: 8080}
