# On each member, the first three replicas use on-demand nodes and the rest use spot ones.
# If on-demand nodes have no room for 30 seconds, spot ones take those replicas too.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: captioner
spec:
  resourceSelectors:
    - {apiVersion: apps.kruise.io/v1alpha1, kind: UnitedDeployment, name: captioner}
---
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata:
  name: captioner
spec:
  replicas: 5
  selector:
    matchLabels: {app: captioner}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata:
            labels: {app: captioner}
          spec:
            containers:
              - name: server
                image: registry.example.com/ml/captioner:2.0
                resources:
                  requests: {cpu: "1", memory: 2Gi}
  topology:
    scheduleStrategy: {type: Adaptive}
    subsets:
      - name: on-demand
        maxReplicas: 3
        nodeSelectorTerm:
          matchExpressions:
            - {key: eks.amazonaws.com/capacityType, operator: In, values: [ON_DEMAND]}
      - name: spot
        nodeSelectorTerm:
          matchExpressions:
            - {key: eks.amazonaws.com/capacityType, operator: In, values: [SPOT]}
