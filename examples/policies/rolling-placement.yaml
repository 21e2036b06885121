# An admin puts a namespace on every member. Its team then keeps a ConfigMap on the two members with the most
# nodes, changes it on one at a time, and tells each copy where it is.
apiVersion: v1
kind: Namespace
metadata:
  name: search
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: search-namespace
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: Namespace, name: search, selectionScope: NamespaceOnly}
  policy:
    placementType: PickAll
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ranking
  namespace: search
data:
  model: ranker-7
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourceOverride
metadata:
  name: name-the-member
  namespace: search
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: ConfigMap, name: ranking}
  policy:
    overrideRules:
      - clusterSelector: {}
        jsonPatchOverrides:
          - {op: add, path: /data/member, value: "${MEMBER-CLUSTER-NAME}"}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourcePlacement
metadata:
  name: ranking
  namespace: search
spec:
  resourceSelectors:
    - {group: "", version: v1, kind: ConfigMap, name: ranking}
  policy:
    placementType: PickN
    numberOfClusters: 2
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
            - propertySelector:
                matchExpressions:
                  - {name: resources.kubernetes-fleet.io/allocatable-memory, operator: Ge, values: [8Gi]}
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 50
            preference:
              propertySorter: {name: kubernetes-fleet.io/node-count, sortOrder: Descending}
  strategy:
    rollingUpdate: {maxUnavailable: 1}
