# Written by `make generated`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobsets.jobset.x-k8s.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: jobset.x-k8s.io
  scope: Namespaced
  names: {kind: JobSet, listKind: JobSetList, plural: jobsets, singular: jobset}
  versions:
  - served: true
    storage: true
    name: v1alpha2
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mpijobs.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: MPIJob, listKind: MPIJobList, plural: mpijobs, singular: mpijob}
  versions:
  - served: true
    storage: true
    name: v1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pytorchjobs.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: PyTorchJob, listKind: PyTorchJobList, plural: pytorchjobs, singular: pytorchjob}
  versions:
  - served: true
    storage: true
    name: v1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rayjobs.ray.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: ray.io
  scope: Namespaced
  names: {kind: RayJob, listKind: RayJobList, plural: rayjobs, singular: rayjob}
  versions:
  - served: true
    storage: true
    name: v1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkapplications.sparkoperator.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, stores another project''s kind', helm.sh/resource-policy: keep,
    argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: sparkoperator.k8s.io
  scope: Namespaced
  names: {kind: SparkApplication, listKind: SparkApplicationList, plural: sparkapplications, singular: sparkapplication}
  versions:
  - served: true
    storage: true
    name: v1beta2
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tfjobs.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: TFJob, listKind: TFJobList, plural: tfjobs, singular: tfjob}
  versions:
  - served: true
    storage: true
    name: v1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainjobs.trainer.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: trainer.kubeflow.org
  scope: Namespaced
  names: {kind: TrainJob, listKind: TrainJobList, plural: trainjobs, singular: trainjob}
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: xgboostjobs.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: XGBoostJob, listKind: XGBoostJobList, plural: xgboostjobs, singular: xgboostjob}
  versions:
  - served: true
    storage: true
    name: v1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.x-k8s.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue}
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queueunits.scheduling.x-k8s.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: QueueUnit, listKind: QueueUnitList, plural: queueunits, singular: queueunit}
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotatrees.scheduling.sigs.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, stores another project''s kind', helm.sh/resource-policy: keep,
    argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: scheduling.sigs.k8s.io
  scope: Namespaced
  names: {kind: ElasticQuotaTree, listKind: ElasticQuotaTreeList, plural: elasticquotatrees, singular: elasticquotatree}
  versions:
  - served: true
    storage: true
    name: v1beta1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcepolicies.scheduling.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: scheduling.alibabacloud.com
  scope: Namespaced
  names: {kind: ResourcePolicy, listKind: ResourcePolicyList, plural: resourcepolicies, singular: resourcepolicy}
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: computedomains.resource.nvidia.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: resource.nvidia.com
  scope: Namespaced
  names: {kind: ComputeDomain, listKind: ComputeDomainList, plural: computedomains, singular: computedomain}
  versions:
  - served: true
    storage: true
    name: v1beta1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustertrainingruntimes.trainer.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: trainer.kubeflow.org
  scope: Cluster
  names: {kind: ClusterTrainingRuntime, listKind: ClusterTrainingRuntimeList, plural: clustertrainingruntimes, singular: clustertrainingruntime}
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingruntimes.trainer.kubeflow.org
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: trainer.kubeflow.org
  scope: Namespaced
  names: {kind: TrainingRuntime, listKind: TrainingRuntimeList, plural: trainingruntimes, singular: trainingruntime}
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: propagationpolicies.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.karmada.io
  scope: Namespaced
  names:
    kind: PropagationPolicy
    listKind: PropagationPolicyList
    plural: propagationpolicies
    singular: propagationpolicy
    shortNames: [pp]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Places objects of its namespace on members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              placement:
                type: object
                properties:
                  clusterAffinity:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator]
                              type: object
                              properties:
                                key: {minLength: 1, type: string}
                                operator:
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                  type: string
                                values:
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      fieldSelector:
                        type: object
                        properties:
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator, values]
                              type: object
                              properties:
                                key:
                                  enum: [provider, region, zone]
                                  type: string
                                operator:
                                  enum: [In, NotIn]
                                  type: string
                                values:
                                  minItems: 1
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      exclude:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  clusterAffinities:
                    type: array
                    items:
                      required: [affinityName]
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                        affinityName: {minLength: 1, type: string}
                        overflowAffinities:
                          type: array
                          description: Members that take, in order, the replicas for which this group has no room.
                          items:
                            required: [affinityName]
                            type: object
                            properties:
                              clusterNames:
                                type: array
                                items: {type: string}
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator]
                                      type: object
                                      properties:
                                        key: {minLength: 1, type: string}
                                        operator:
                                          enum: [In, NotIn, Exists, DoesNotExist]
                                          type: string
                                        values:
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              fieldSelector:
                                type: object
                                properties:
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator, values]
                                      type: object
                                      properties:
                                        key:
                                          enum: [provider, region, zone]
                                          type: string
                                        operator:
                                          enum: [In, NotIn]
                                          type: string
                                        values:
                                          minItems: 1
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              exclude:
                                type: array
                                items: {type: string}
                              affinityName: {minLength: 1, type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  clusterTolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                        tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  spreadConstraints:
                    type: array
                    items:
                      type: object
                      properties:
                        spreadByField:
                          enum: [cluster, region, zone, provider]
                          type: string
                        spreadByLabel: {type: string}
                        minGroups: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default: 1.'}
                        maxGroups: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  replicaScheduling:
                    type: object
                    properties:
                      replicaSchedulingType:
                        enum: [Duplicated, Divided]
                        type: string
                        description: 'Default: "Divided".'
                      replicaDivisionPreference:
                        enum: [Weighted, Aggregated]
                        type: string
                        description: 'Default: "Weighted".'
                      weightPreference:
                        type: object
                        properties:
                          staticWeightList:
                            type: array
                            items:
                              required: [targetCluster, weight]
                              type: object
                              properties:
                                targetCluster:
                                  type: object
                                  properties:
                                    clusterNames:
                                      type: array
                                      items: {type: string}
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    fieldSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator, values]
                                            type: object
                                            properties:
                                              key:
                                                enum: [provider, region, zone]
                                                type: string
                                              operator:
                                                enum: [In, NotIn]
                                                type: string
                                              values:
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    exclude:
                                      type: array
                                      items: {type: string}
                                  x-kubernetes-preserve-unknown-fields: true
                                weight: {minimum: 0, type: integer}
                              x-kubernetes-preserve-unknown-fields: true
                          dynamicWeight:
                            type: string
                            enum: [AvailableReplicas]
                        x-kubernetes-preserve-unknown-fields: true
                      customSchedulingType:
                        type: string
                        enum: [Gang]
                        description: All replicas go to one member that has room for them.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              priority: {type: integer}
              preemption:
                enum: [Always, Never]
                type: string
                description: 'Default: "Never".'
              propagateDeps: {type: boolean}
              conflictResolution:
                enum: [Abort, Overwrite, abort, overwrite]
                type: string
                description: 'Default: "Abort".'
              preserveResourcesOnDeletion: {type: boolean}
              dependentOverrides:
                type: array
                items: {type: string}
              suspension:
                type: object
                properties:
                  dispatching: {type: boolean}
                  dispatchingOnClusters:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  scheduling: {type: boolean, description: 'A job waits in its queue, as every job does.'}
                x-kubernetes-preserve-unknown-fields: true
              failover:
                type: object
                properties:
                  application:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      decisionConditions:
                        type: object
                        properties:
                          tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                              300.'}
                        x-kubernetes-preserve-unknown-fields: true
                      gracePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          600.'}
                    x-kubernetes-preserve-unknown-fields: true
                  cluster:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              schedulerName: {type: string, description: 'Default: "default-scheduler".'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpropagationpolicies.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.karmada.io
  scope: Cluster
  names:
    kind: ClusterPropagationPolicy
    listKind: ClusterPropagationPolicyList
    plural: clusterpropagationpolicies
    singular: clusterpropagationpolicy
    shortNames: [cpp]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Places objects of any namespace, or of none, on members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              placement:
                type: object
                properties:
                  clusterAffinity:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator]
                              type: object
                              properties:
                                key: {minLength: 1, type: string}
                                operator:
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                  type: string
                                values:
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      fieldSelector:
                        type: object
                        properties:
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator, values]
                              type: object
                              properties:
                                key:
                                  enum: [provider, region, zone]
                                  type: string
                                operator:
                                  enum: [In, NotIn]
                                  type: string
                                values:
                                  minItems: 1
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      exclude:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  clusterAffinities:
                    type: array
                    items:
                      required: [affinityName]
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                        affinityName: {minLength: 1, type: string}
                        overflowAffinities:
                          type: array
                          description: Members that take, in order, the replicas for which this group has no room.
                          items:
                            required: [affinityName]
                            type: object
                            properties:
                              clusterNames:
                                type: array
                                items: {type: string}
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator]
                                      type: object
                                      properties:
                                        key: {minLength: 1, type: string}
                                        operator:
                                          enum: [In, NotIn, Exists, DoesNotExist]
                                          type: string
                                        values:
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              fieldSelector:
                                type: object
                                properties:
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator, values]
                                      type: object
                                      properties:
                                        key:
                                          enum: [provider, region, zone]
                                          type: string
                                        operator:
                                          enum: [In, NotIn]
                                          type: string
                                        values:
                                          minItems: 1
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              exclude:
                                type: array
                                items: {type: string}
                              affinityName: {minLength: 1, type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  clusterTolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                        tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  spreadConstraints:
                    type: array
                    items:
                      type: object
                      properties:
                        spreadByField:
                          enum: [cluster, region, zone, provider]
                          type: string
                        spreadByLabel: {type: string}
                        minGroups: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default: 1.'}
                        maxGroups: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  replicaScheduling:
                    type: object
                    properties:
                      replicaSchedulingType:
                        enum: [Duplicated, Divided]
                        type: string
                        description: 'Default: "Divided".'
                      replicaDivisionPreference:
                        enum: [Weighted, Aggregated]
                        type: string
                        description: 'Default: "Weighted".'
                      weightPreference:
                        type: object
                        properties:
                          staticWeightList:
                            type: array
                            items:
                              required: [targetCluster, weight]
                              type: object
                              properties:
                                targetCluster:
                                  type: object
                                  properties:
                                    clusterNames:
                                      type: array
                                      items: {type: string}
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    fieldSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator, values]
                                            type: object
                                            properties:
                                              key:
                                                enum: [provider, region, zone]
                                                type: string
                                              operator:
                                                enum: [In, NotIn]
                                                type: string
                                              values:
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    exclude:
                                      type: array
                                      items: {type: string}
                                  x-kubernetes-preserve-unknown-fields: true
                                weight: {minimum: 0, type: integer}
                              x-kubernetes-preserve-unknown-fields: true
                          dynamicWeight:
                            type: string
                            enum: [AvailableReplicas]
                        x-kubernetes-preserve-unknown-fields: true
                      customSchedulingType:
                        type: string
                        enum: [Gang]
                        description: All replicas go to one member that has room for them.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              priority: {type: integer}
              preemption:
                enum: [Always, Never]
                type: string
                description: 'Default: "Never".'
              propagateDeps: {type: boolean}
              conflictResolution:
                enum: [Abort, Overwrite, abort, overwrite]
                type: string
                description: 'Default: "Abort".'
              preserveResourcesOnDeletion: {type: boolean}
              dependentOverrides:
                type: array
                items: {type: string}
              suspension:
                type: object
                properties:
                  dispatching: {type: boolean}
                  dispatchingOnClusters:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  scheduling: {type: boolean, description: 'A job waits in its queue, as every job does.'}
                x-kubernetes-preserve-unknown-fields: true
              failover:
                type: object
                properties:
                  application:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      decisionConditions:
                        type: object
                        properties:
                          tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                              300.'}
                        x-kubernetes-preserve-unknown-fields: true
                      gracePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          600.'}
                    x-kubernetes-preserve-unknown-fields: true
                  cluster:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              schedulerName: {type: string, description: 'Default: "default-scheduler".'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overridepolicies.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.karmada.io
  scope: Namespaced
  names:
    kind: OverridePolicy
    listKind: OverridePolicyList
    plural: overridepolicies
    singular: overridepolicy
    shortNames: [op]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of its namespace for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              targetCluster:
                type: object
                properties:
                  clusterNames:
                    type: array
                    items: {type: string}
                  labelSelector:
                    type: object
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties: {type: string}
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator]
                          type: object
                          properties:
                            key: {minLength: 1, type: string}
                            operator:
                              enum: [In, NotIn, Exists, DoesNotExist]
                              type: string
                            values:
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  fieldSelector:
                    type: object
                    properties:
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator, values]
                          type: object
                          properties:
                            key:
                              enum: [provider, region, zone]
                              type: string
                            operator:
                              enum: [In, NotIn]
                              type: string
                            values:
                              minItems: 1
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  exclude:
                    type: array
                    items: {type: string}
                x-kubernetes-preserve-unknown-fields: true
              overriders:
                type: object
                description: With targetCluster, the older way to write one rule.
                properties:
                  imageOverrider:
                    type: array
                    items:
                      required: [component, operator]
                      type: object
                      properties:
                        component:
                          enum: [Registry, Repository, Tag]
                          type: string
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {type: string}
                        predicate:
                          required: [path]
                          type: object
                          properties:
                            path: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  commandOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  argsOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  labelsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  annotationsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  fieldOverrider:
                    type: array
                    items:
                      required: [fieldPath]
                      type: object
                      properties:
                        fieldPath: {type: string}
                        json:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                        yaml:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  plaintext:
                    type: array
                    items:
                      required: [path, operator]
                      type: object
                      properties:
                        path: {type: string}
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                type: array
                description: None selects everything.
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              overrideRules:
                type: array
                items:
                  required: [overriders]
                  type: object
                  properties:
                    targetCluster:
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                    overriders:
                      type: object
                      description: They apply in this order.
                      properties:
                        imageOverrider:
                          type: array
                          items:
                            required: [component, operator]
                            type: object
                            properties:
                              component:
                                enum: [Registry, Repository, Tag]
                                type: string
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {type: string}
                              predicate:
                                required: [path]
                                type: object
                                properties:
                                  path: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        commandOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        argsOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        labelsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        annotationsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        fieldOverrider:
                          type: array
                          items:
                            required: [fieldPath]
                            type: object
                            properties:
                              fieldPath: {type: string}
                              json:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                              yaml:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        plaintext:
                          type: array
                          items:
                            required: [path, operator]
                            type: object
                            properties:
                              path: {type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteroverridepolicies.policy.karmada.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.karmada.io
  scope: Cluster
  names:
    kind: ClusterOverridePolicy
    listKind: ClusterOverridePolicyList
    plural: clusteroverridepolicies
    singular: clusteroverridepolicy
    shortNames: [cop]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of any namespace, or of none, for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              targetCluster:
                type: object
                properties:
                  clusterNames:
                    type: array
                    items: {type: string}
                  labelSelector:
                    type: object
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties: {type: string}
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator]
                          type: object
                          properties:
                            key: {minLength: 1, type: string}
                            operator:
                              enum: [In, NotIn, Exists, DoesNotExist]
                              type: string
                            values:
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  fieldSelector:
                    type: object
                    properties:
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator, values]
                          type: object
                          properties:
                            key:
                              enum: [provider, region, zone]
                              type: string
                            operator:
                              enum: [In, NotIn]
                              type: string
                            values:
                              minItems: 1
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  exclude:
                    type: array
                    items: {type: string}
                x-kubernetes-preserve-unknown-fields: true
              overriders:
                type: object
                description: With targetCluster, the older way to write one rule.
                properties:
                  imageOverrider:
                    type: array
                    items:
                      required: [component, operator]
                      type: object
                      properties:
                        component:
                          enum: [Registry, Repository, Tag]
                          type: string
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {type: string}
                        predicate:
                          required: [path]
                          type: object
                          properties:
                            path: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  commandOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  argsOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  labelsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  annotationsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  fieldOverrider:
                    type: array
                    items:
                      required: [fieldPath]
                      type: object
                      properties:
                        fieldPath: {type: string}
                        json:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                        yaml:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  plaintext:
                    type: array
                    items:
                      required: [path, operator]
                      type: object
                      properties:
                        path: {type: string}
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                type: array
                description: None selects everything.
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              overrideRules:
                type: array
                items:
                  required: [overriders]
                  type: object
                  properties:
                    targetCluster:
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                    overriders:
                      type: object
                      description: They apply in this order.
                      properties:
                        imageOverrider:
                          type: array
                          items:
                            required: [component, operator]
                            type: object
                            properties:
                              component:
                                enum: [Registry, Repository, Tag]
                                type: string
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {type: string}
                              predicate:
                                required: [path]
                                type: object
                                properties:
                                  path: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        commandOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        argsOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        labelsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        annotationsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        fieldOverrider:
                          type: array
                          items:
                            required: [fieldPath]
                            type: object
                            properties:
                              fieldPath: {type: string}
                              json:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                              yaml:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        plaintext:
                          type: array
                          items:
                            required: [path, operator]
                            type: object
                            properties:
                              path: {type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: propagationpolicies.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.one.alibabacloud.com
  scope: Namespaced
  names:
    kind: PropagationPolicy
    listKind: PropagationPolicyList
    plural: propagationpolicies
    singular: propagationpolicy
    shortNames: [pp]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Places objects of its namespace on members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              placement:
                type: object
                properties:
                  clusterAffinity:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator]
                              type: object
                              properties:
                                key: {minLength: 1, type: string}
                                operator:
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                  type: string
                                values:
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      fieldSelector:
                        type: object
                        properties:
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator, values]
                              type: object
                              properties:
                                key:
                                  enum: [provider, region, zone]
                                  type: string
                                operator:
                                  enum: [In, NotIn]
                                  type: string
                                values:
                                  minItems: 1
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      exclude:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  clusterAffinities:
                    type: array
                    items:
                      required: [affinityName]
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                        affinityName: {minLength: 1, type: string}
                        overflowAffinities:
                          type: array
                          description: Members that take, in order, the replicas for which this group has no room.
                          items:
                            required: [affinityName]
                            type: object
                            properties:
                              clusterNames:
                                type: array
                                items: {type: string}
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator]
                                      type: object
                                      properties:
                                        key: {minLength: 1, type: string}
                                        operator:
                                          enum: [In, NotIn, Exists, DoesNotExist]
                                          type: string
                                        values:
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              fieldSelector:
                                type: object
                                properties:
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator, values]
                                      type: object
                                      properties:
                                        key:
                                          enum: [provider, region, zone]
                                          type: string
                                        operator:
                                          enum: [In, NotIn]
                                          type: string
                                        values:
                                          minItems: 1
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              exclude:
                                type: array
                                items: {type: string}
                              affinityName: {minLength: 1, type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  clusterTolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                        tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  spreadConstraints:
                    type: array
                    items:
                      type: object
                      properties:
                        spreadByField:
                          enum: [cluster, region, zone, provider]
                          type: string
                        spreadByLabel: {type: string}
                        minGroups: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default: 1.'}
                        maxGroups: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  replicaScheduling:
                    type: object
                    properties:
                      replicaSchedulingType:
                        enum: [Duplicated, Divided]
                        type: string
                        description: 'Default: "Divided".'
                      replicaDivisionPreference:
                        enum: [Weighted, Aggregated]
                        type: string
                        description: 'Default: "Weighted".'
                      weightPreference:
                        type: object
                        properties:
                          staticWeightList:
                            type: array
                            items:
                              required: [targetCluster, weight]
                              type: object
                              properties:
                                targetCluster:
                                  type: object
                                  properties:
                                    clusterNames:
                                      type: array
                                      items: {type: string}
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    fieldSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator, values]
                                            type: object
                                            properties:
                                              key:
                                                enum: [provider, region, zone]
                                                type: string
                                              operator:
                                                enum: [In, NotIn]
                                                type: string
                                              values:
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    exclude:
                                      type: array
                                      items: {type: string}
                                  x-kubernetes-preserve-unknown-fields: true
                                weight: {minimum: 0, type: integer}
                              x-kubernetes-preserve-unknown-fields: true
                          dynamicWeight:
                            type: string
                            enum: [AvailableReplicas]
                        x-kubernetes-preserve-unknown-fields: true
                      customSchedulingType:
                        type: string
                        enum: [Gang]
                        description: All replicas go to one member that has room for them.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              priority: {type: integer}
              preemption:
                enum: [Always, Never]
                type: string
                description: 'Default: "Never".'
              propagateDeps: {type: boolean}
              conflictResolution:
                enum: [Abort, Overwrite, abort, overwrite]
                type: string
                description: 'Default: "Abort".'
              preserveResourcesOnDeletion: {type: boolean}
              dependentOverrides:
                type: array
                items: {type: string}
              suspension:
                type: object
                properties:
                  dispatching: {type: boolean}
                  dispatchingOnClusters:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  scheduling: {type: boolean, description: 'A job waits in its queue, as every job does.'}
                x-kubernetes-preserve-unknown-fields: true
              failover:
                type: object
                properties:
                  application:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      decisionConditions:
                        type: object
                        properties:
                          tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                              300.'}
                        x-kubernetes-preserve-unknown-fields: true
                      gracePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          600.'}
                    x-kubernetes-preserve-unknown-fields: true
                  cluster:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              schedulerName: {type: string, description: 'Default: "default-scheduler".'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpropagationpolicies.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.one.alibabacloud.com
  scope: Cluster
  names:
    kind: ClusterPropagationPolicy
    listKind: ClusterPropagationPolicyList
    plural: clusterpropagationpolicies
    singular: clusterpropagationpolicy
    shortNames: [cpp]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Places objects of any namespace, or of none, on members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              placement:
                type: object
                properties:
                  clusterAffinity:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator]
                              type: object
                              properties:
                                key: {minLength: 1, type: string}
                                operator:
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                  type: string
                                values:
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      fieldSelector:
                        type: object
                        properties:
                          matchExpressions:
                            type: array
                            items:
                              required: [key, operator, values]
                              type: object
                              properties:
                                key:
                                  enum: [provider, region, zone]
                                  type: string
                                operator:
                                  enum: [In, NotIn]
                                  type: string
                                values:
                                  minItems: 1
                                  type: array
                                  items: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      exclude:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  clusterAffinities:
                    type: array
                    items:
                      required: [affinityName]
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                        affinityName: {minLength: 1, type: string}
                        overflowAffinities:
                          type: array
                          description: Members that take, in order, the replicas for which this group has no room.
                          items:
                            required: [affinityName]
                            type: object
                            properties:
                              clusterNames:
                                type: array
                                items: {type: string}
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator]
                                      type: object
                                      properties:
                                        key: {minLength: 1, type: string}
                                        operator:
                                          enum: [In, NotIn, Exists, DoesNotExist]
                                          type: string
                                        values:
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              fieldSelector:
                                type: object
                                properties:
                                  matchExpressions:
                                    type: array
                                    items:
                                      required: [key, operator, values]
                                      type: object
                                      properties:
                                        key:
                                          enum: [provider, region, zone]
                                          type: string
                                        operator:
                                          enum: [In, NotIn]
                                          type: string
                                        values:
                                          minItems: 1
                                          type: array
                                          items: {type: string}
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              exclude:
                                type: array
                                items: {type: string}
                              affinityName: {minLength: 1, type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  clusterTolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                        tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  spreadConstraints:
                    type: array
                    items:
                      type: object
                      properties:
                        spreadByField:
                          enum: [cluster, region, zone, provider]
                          type: string
                        spreadByLabel: {type: string}
                        minGroups: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default: 1.'}
                        maxGroups: {maximum: 2147483647, minimum: 0, type: integer}
                      x-kubernetes-preserve-unknown-fields: true
                  replicaScheduling:
                    type: object
                    properties:
                      replicaSchedulingType:
                        enum: [Duplicated, Divided]
                        type: string
                        description: 'Default: "Divided".'
                      replicaDivisionPreference:
                        enum: [Weighted, Aggregated]
                        type: string
                        description: 'Default: "Weighted".'
                      weightPreference:
                        type: object
                        properties:
                          staticWeightList:
                            type: array
                            items:
                              required: [targetCluster, weight]
                              type: object
                              properties:
                                targetCluster:
                                  type: object
                                  properties:
                                    clusterNames:
                                      type: array
                                      items: {type: string}
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    fieldSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator, values]
                                            type: object
                                            properties:
                                              key:
                                                enum: [provider, region, zone]
                                                type: string
                                              operator:
                                                enum: [In, NotIn]
                                                type: string
                                              values:
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    exclude:
                                      type: array
                                      items: {type: string}
                                  x-kubernetes-preserve-unknown-fields: true
                                weight: {minimum: 0, type: integer}
                              x-kubernetes-preserve-unknown-fields: true
                          dynamicWeight:
                            type: string
                            enum: [AvailableReplicas]
                        x-kubernetes-preserve-unknown-fields: true
                      customSchedulingType:
                        type: string
                        enum: [Gang]
                        description: All replicas go to one member that has room for them.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              priority: {type: integer}
              preemption:
                enum: [Always, Never]
                type: string
                description: 'Default: "Never".'
              propagateDeps: {type: boolean}
              conflictResolution:
                enum: [Abort, Overwrite, abort, overwrite]
                type: string
                description: 'Default: "Abort".'
              preserveResourcesOnDeletion: {type: boolean}
              dependentOverrides:
                type: array
                items: {type: string}
              suspension:
                type: object
                properties:
                  dispatching: {type: boolean}
                  dispatchingOnClusters:
                    type: object
                    properties:
                      clusterNames:
                        type: array
                        items: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  scheduling: {type: boolean, description: 'A job waits in its queue, as every job does.'}
                x-kubernetes-preserve-unknown-fields: true
              failover:
                type: object
                properties:
                  application:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      decisionConditions:
                        type: object
                        properties:
                          tolerationSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                              300.'}
                        x-kubernetes-preserve-unknown-fields: true
                      gracePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          600.'}
                    x-kubernetes-preserve-unknown-fields: true
                  cluster:
                    type: object
                    properties:
                      purgeMode:
                        enum: [Gracefully, Directly, Never, Graciously, Immediately]
                        type: string
                        description: 'Default: "Gracefully".'
                      statePreservation:
                        type: object
                        properties:
                          rules:
                            type: array
                            items:
                              required: [aliasLabelName, jsonPath]
                              type: object
                              properties:
                                aliasLabelName: {pattern: '^([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                                  type: string}
                                jsonPath: {type: string}
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              schedulerName: {type: string, description: 'Default: "default-scheduler".'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overridepolicies.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.one.alibabacloud.com
  scope: Namespaced
  names:
    kind: OverridePolicy
    listKind: OverridePolicyList
    plural: overridepolicies
    singular: overridepolicy
    shortNames: [op]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of its namespace for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              targetCluster:
                type: object
                properties:
                  clusterNames:
                    type: array
                    items: {type: string}
                  labelSelector:
                    type: object
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties: {type: string}
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator]
                          type: object
                          properties:
                            key: {minLength: 1, type: string}
                            operator:
                              enum: [In, NotIn, Exists, DoesNotExist]
                              type: string
                            values:
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  fieldSelector:
                    type: object
                    properties:
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator, values]
                          type: object
                          properties:
                            key:
                              enum: [provider, region, zone]
                              type: string
                            operator:
                              enum: [In, NotIn]
                              type: string
                            values:
                              minItems: 1
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  exclude:
                    type: array
                    items: {type: string}
                x-kubernetes-preserve-unknown-fields: true
              overriders:
                type: object
                description: With targetCluster, the older way to write one rule.
                properties:
                  imageOverrider:
                    type: array
                    items:
                      required: [component, operator]
                      type: object
                      properties:
                        component:
                          enum: [Registry, Repository, Tag]
                          type: string
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {type: string}
                        predicate:
                          required: [path]
                          type: object
                          properties:
                            path: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  commandOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  argsOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  labelsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  annotationsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  fieldOverrider:
                    type: array
                    items:
                      required: [fieldPath]
                      type: object
                      properties:
                        fieldPath: {type: string}
                        json:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                        yaml:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  plaintext:
                    type: array
                    items:
                      required: [path, operator]
                      type: object
                      properties:
                        path: {type: string}
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                type: array
                description: None selects everything.
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              overrideRules:
                type: array
                items:
                  required: [overriders]
                  type: object
                  properties:
                    targetCluster:
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                    overriders:
                      type: object
                      description: They apply in this order.
                      properties:
                        imageOverrider:
                          type: array
                          items:
                            required: [component, operator]
                            type: object
                            properties:
                              component:
                                enum: [Registry, Repository, Tag]
                                type: string
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {type: string}
                              predicate:
                                required: [path]
                                type: object
                                properties:
                                  path: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        commandOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        argsOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        labelsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        annotationsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        fieldOverrider:
                          type: array
                          items:
                            required: [fieldPath]
                            type: object
                            properties:
                              fieldPath: {type: string}
                              json:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                              yaml:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        plaintext:
                          type: array
                          items:
                            required: [path, operator]
                            type: object
                            properties:
                              path: {type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteroverridepolicies.policy.one.alibabacloud.com
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: policy.one.alibabacloud.com
  scope: Cluster
  names:
    kind: ClusterOverridePolicy
    listKind: ClusterOverridePolicyList
    plural: clusteroverridepolicies
    singular: clusteroverridepolicy
    shortNames: [cop]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of any namespace, or of none, for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              targetCluster:
                type: object
                properties:
                  clusterNames:
                    type: array
                    items: {type: string}
                  labelSelector:
                    type: object
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties: {type: string}
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator]
                          type: object
                          properties:
                            key: {minLength: 1, type: string}
                            operator:
                              enum: [In, NotIn, Exists, DoesNotExist]
                              type: string
                            values:
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  fieldSelector:
                    type: object
                    properties:
                      matchExpressions:
                        type: array
                        items:
                          required: [key, operator, values]
                          type: object
                          properties:
                            key:
                              enum: [provider, region, zone]
                              type: string
                            operator:
                              enum: [In, NotIn]
                              type: string
                            values:
                              minItems: 1
                              type: array
                              items: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  exclude:
                    type: array
                    items: {type: string}
                x-kubernetes-preserve-unknown-fields: true
              overriders:
                type: object
                description: With targetCluster, the older way to write one rule.
                properties:
                  imageOverrider:
                    type: array
                    items:
                      required: [component, operator]
                      type: object
                      properties:
                        component:
                          enum: [Registry, Repository, Tag]
                          type: string
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {type: string}
                        predicate:
                          required: [path]
                          type: object
                          properties:
                            path: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  commandOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  argsOverrider:
                    type: array
                    items:
                      required: [containerName, operator]
                      type: object
                      properties:
                        containerName: {minLength: 1, type: string}
                        operator:
                          enum: [add, remove]
                          type: string
                        value:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  labelsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  annotationsOverrider:
                    type: array
                    items:
                      required: [operator, value]
                      type: object
                      properties:
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value:
                          type: object
                          additionalProperties: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                  fieldOverrider:
                    type: array
                    items:
                      required: [fieldPath]
                      type: object
                      properties:
                        fieldPath: {type: string}
                        json:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                        yaml:
                          type: array
                          items:
                            required: [subPath, operator]
                            type: object
                            properties:
                              subPath: {pattern: ^/, type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  plaintext:
                    type: array
                    items:
                      required: [path, operator]
                      type: object
                      properties:
                        path: {type: string}
                        operator:
                          enum: [add, remove, replace]
                          type: string
                        value: {x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                type: array
                description: None selects everything.
                items:
                  required: [apiVersion, kind]
                  type: object
                  properties:
                    apiVersion: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    namespace: {type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      description: Ignored beside a name.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              overrideRules:
                type: array
                items:
                  required: [overriders]
                  type: object
                  properties:
                    targetCluster:
                      type: object
                      properties:
                        clusterNames:
                          type: array
                          items: {type: string}
                        labelSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator]
                                type: object
                                properties:
                                  key: {minLength: 1, type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        fieldSelector:
                          type: object
                          properties:
                            matchExpressions:
                              type: array
                              items:
                                required: [key, operator, values]
                                type: object
                                properties:
                                  key:
                                    enum: [provider, region, zone]
                                    type: string
                                  operator:
                                    enum: [In, NotIn]
                                    type: string
                                  values:
                                    minItems: 1
                                    type: array
                                    items: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        exclude:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                    overriders:
                      type: object
                      description: They apply in this order.
                      properties:
                        imageOverrider:
                          type: array
                          items:
                            required: [component, operator]
                            type: object
                            properties:
                              component:
                                enum: [Registry, Repository, Tag]
                                type: string
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {type: string}
                              predicate:
                                required: [path]
                                type: object
                                properties:
                                  path: {type: string}
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        commandOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        argsOverrider:
                          type: array
                          items:
                            required: [containerName, operator]
                            type: object
                            properties:
                              containerName: {minLength: 1, type: string}
                              operator:
                                enum: [add, remove]
                                type: string
                              value:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        labelsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        annotationsOverrider:
                          type: array
                          items:
                            required: [operator, value]
                            type: object
                            properties:
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value:
                                type: object
                                additionalProperties: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        fieldOverrider:
                          type: array
                          items:
                            required: [fieldPath]
                            type: object
                            properties:
                              fieldPath: {type: string}
                              json:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                              yaml:
                                type: array
                                items:
                                  required: [subPath, operator]
                                  type: object
                                  properties:
                                    subPath: {pattern: ^/, type: string}
                                    operator:
                                      enum: [add, remove, replace]
                                      type: string
                                    value: {x-kubernetes-preserve-unknown-fields: true}
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        plaintext:
                          type: array
                          items:
                            required: [path, operator]
                            type: object
                            properties:
                              path: {type: string}
                              operator:
                                enum: [add, remove, replace]
                                type: string
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceplacements.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ResourcePlacement
    listKind: ResourcePlacementList
    plural: resourceplacements
    singular: resourceplacement
    shortNames: [rp]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        type: object
        description: Places objects of its namespace, together, on members that have that namespace.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                maxItems: 100
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
              policy:
                type: object
                properties:
                  placementType:
                    enum: [PickAll, PickN, PickFixed]
                    type: string
                    description: 'Default: "PickAll".'
                  clusterNames:
                    type: array
                    items: {type: string}
                  numberOfClusters: {maximum: 2147483647, minimum: 0, type: integer}
                  affinity:
                    type: object
                    properties:
                      clusterAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            properties:
                              clusterSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [name, operator, values]
                                            type: object
                                            properties:
                                              name: {minLength: 1, type: string}
                                              operator:
                                                enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                                type: string
                                              values:
                                                maxItems: 1
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              required: [weight, preference]
                              type: object
                              properties:
                                weight: {maximum: 100, minimum: -100, type: integer}
                                preference:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySorter:
                                      required: [name]
                                      type: object
                                      properties:
                                        name: {minLength: 1, type: string}
                                        sortOrder:
                                          enum: [Descending, Ascending]
                                          type: string
                                          description: 'Default: "Descending".'
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpreadConstraints:
                    type: array
                    items:
                      required: [topologyKey]
                      type: object
                      properties:
                        topologyKey: {minLength: 1, type: string}
                        maxSkew: {minimum: 1, type: integer, description: 'Default: 1.'}
                        whenUnsatisfiable:
                          enum: [DoNotSchedule, ScheduleAnyway]
                          type: string
                          description: 'Default: "DoNotSchedule".'
                      x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              strategy:
                type: object
                properties:
                  type:
                    enum: [RollingUpdate, External]
                    type: string
                    description: 'Default: "RollingUpdate".'
                  rollingUpdate:
                    type: object
                    properties:
                      maxUnavailable: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      maxSurge: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      unavailablePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          60.'}
                    x-kubernetes-preserve-unknown-fields: true
                  applyStrategy:
                    type: object
                    properties:
                      type:
                        enum: [ClientSideApply, ServerSideApply, ReportDiff]
                        type: string
                        description: 'Both ways to apply own the fields that the hub sets, and leave the others.
                          Default: "ClientSideApply".'
                      whenToTakeOver:
                        enum: [Always, IfNoDiff, Never]
                        type: string
                        description: 'When an object that somebody else made on a member becomes ours. Default:
                          "Always".'
                      whenToApply:
                        enum: [Always, IfNotDrifted]
                        type: string
                        description: 'Default: "Always".'
                      comparisonOption:
                        enum: [PartialComparison, FullComparison]
                        type: string
                        description: 'Default: "PartialComparison".'
                      allowCoOwnership: {type: boolean}
                      serverSideApplyConfig:
                        type: object
                        properties:
                          force: {type: boolean}
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  deleteStrategy:
                    type: object
                    properties:
                      propagationPolicy:
                        enum: [Delete, Abandon]
                        type: string
                        description: Unless it is given, deleting the placement removes everything but namespaces,
                          volumes and CRDs.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              revisionHistoryLimit: {maximum: 1000, minimum: 1, type: integer, description: 'Default: 10.'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Scheduled, jsonPath: '.status.conditions[?(@.type=="ResourcePlacementScheduled")].status', type: string,
      priority: 0}
    - {name: Applied, jsonPath: '.status.conditions[?(@.type=="ResourcePlacementApplied")].status', type: string,
      priority: 0}
    - {name: Available, jsonPath: '.status.conditions[?(@.type=="ResourcePlacementAvailable")].status', type: string,
      priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
  - served: true
    storage: false
    name: v1
    schema:
      openAPIV3Schema:
        type: object
        description: Places objects of its namespace, together, on members that have that namespace.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                maxItems: 100
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
              policy:
                type: object
                properties:
                  placementType:
                    enum: [PickAll, PickN, PickFixed]
                    type: string
                    description: 'Default: "PickAll".'
                  clusterNames:
                    type: array
                    items: {type: string}
                  numberOfClusters: {maximum: 2147483647, minimum: 0, type: integer}
                  affinity:
                    type: object
                    properties:
                      clusterAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            properties:
                              clusterSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [name, operator, values]
                                            type: object
                                            properties:
                                              name: {minLength: 1, type: string}
                                              operator:
                                                enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                                type: string
                                              values:
                                                maxItems: 1
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              required: [weight, preference]
                              type: object
                              properties:
                                weight: {maximum: 100, minimum: -100, type: integer}
                                preference:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySorter:
                                      required: [name]
                                      type: object
                                      properties:
                                        name: {minLength: 1, type: string}
                                        sortOrder:
                                          enum: [Descending, Ascending]
                                          type: string
                                          description: 'Default: "Descending".'
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpreadConstraints:
                    type: array
                    items:
                      required: [topologyKey]
                      type: object
                      properties:
                        topologyKey: {minLength: 1, type: string}
                        maxSkew: {minimum: 1, type: integer, description: 'Default: 1.'}
                        whenUnsatisfiable:
                          enum: [DoNotSchedule, ScheduleAnyway]
                          type: string
                          description: 'Default: "DoNotSchedule".'
                      x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              strategy:
                type: object
                properties:
                  type:
                    enum: [RollingUpdate, External]
                    type: string
                    description: 'Default: "RollingUpdate".'
                  rollingUpdate:
                    type: object
                    properties:
                      maxUnavailable: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      maxSurge: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      unavailablePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          60.'}
                    x-kubernetes-preserve-unknown-fields: true
                  applyStrategy:
                    type: object
                    properties:
                      type:
                        enum: [ClientSideApply, ServerSideApply, ReportDiff]
                        type: string
                        description: 'Both ways to apply own the fields that the hub sets, and leave the others.
                          Default: "ClientSideApply".'
                      whenToTakeOver:
                        enum: [Always, IfNoDiff, Never]
                        type: string
                        description: 'When an object that somebody else made on a member becomes ours. Default:
                          "Always".'
                      whenToApply:
                        enum: [Always, IfNotDrifted]
                        type: string
                        description: 'Default: "Always".'
                      comparisonOption:
                        enum: [PartialComparison, FullComparison]
                        type: string
                        description: 'Default: "PartialComparison".'
                      allowCoOwnership: {type: boolean}
                      serverSideApplyConfig:
                        type: object
                        properties:
                          force: {type: boolean}
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  deleteStrategy:
                    type: object
                    properties:
                      propagationPolicy:
                        enum: [Delete, Abandon]
                        type: string
                        description: Unless it is given, deleting the placement removes everything but namespaces,
                          volumes and CRDs.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              revisionHistoryLimit: {maximum: 1000, minimum: 1, type: integer, description: 'Default: 10.'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Scheduled, jsonPath: '.status.conditions[?(@.type=="ResourcePlacementScheduled")].status', type: string,
      priority: 0}
    - {name: Applied, jsonPath: '.status.conditions[?(@.type=="ResourcePlacementApplied")].status', type: string,
      priority: 0}
    - {name: Available, jsonPath: '.status.conditions[?(@.type=="ResourcePlacementAvailable")].status', type: string,
      priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceplacements.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourcePlacement
    listKind: ClusterResourcePlacementList
    plural: clusterresourceplacements
    singular: clusterresourceplacement
    shortNames: [crp]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        type: object
        description: Places cluster-wide objects, and namespaces with what they hold, together on members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                maxItems: 100
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
              policy:
                type: object
                properties:
                  placementType:
                    enum: [PickAll, PickN, PickFixed]
                    type: string
                    description: 'Default: "PickAll".'
                  clusterNames:
                    type: array
                    items: {type: string}
                  numberOfClusters: {maximum: 2147483647, minimum: 0, type: integer}
                  affinity:
                    type: object
                    properties:
                      clusterAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            properties:
                              clusterSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [name, operator, values]
                                            type: object
                                            properties:
                                              name: {minLength: 1, type: string}
                                              operator:
                                                enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                                type: string
                                              values:
                                                maxItems: 1
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              required: [weight, preference]
                              type: object
                              properties:
                                weight: {maximum: 100, minimum: -100, type: integer}
                                preference:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySorter:
                                      required: [name]
                                      type: object
                                      properties:
                                        name: {minLength: 1, type: string}
                                        sortOrder:
                                          enum: [Descending, Ascending]
                                          type: string
                                          description: 'Default: "Descending".'
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpreadConstraints:
                    type: array
                    items:
                      required: [topologyKey]
                      type: object
                      properties:
                        topologyKey: {minLength: 1, type: string}
                        maxSkew: {minimum: 1, type: integer, description: 'Default: 1.'}
                        whenUnsatisfiable:
                          enum: [DoNotSchedule, ScheduleAnyway]
                          type: string
                          description: 'Default: "DoNotSchedule".'
                      x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              strategy:
                type: object
                properties:
                  type:
                    enum: [RollingUpdate, External]
                    type: string
                    description: 'Default: "RollingUpdate".'
                  rollingUpdate:
                    type: object
                    properties:
                      maxUnavailable: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      maxSurge: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      unavailablePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          60.'}
                    x-kubernetes-preserve-unknown-fields: true
                  applyStrategy:
                    type: object
                    properties:
                      type:
                        enum: [ClientSideApply, ServerSideApply, ReportDiff]
                        type: string
                        description: 'Both ways to apply own the fields that the hub sets, and leave the others.
                          Default: "ClientSideApply".'
                      whenToTakeOver:
                        enum: [Always, IfNoDiff, Never]
                        type: string
                        description: 'When an object that somebody else made on a member becomes ours. Default:
                          "Always".'
                      whenToApply:
                        enum: [Always, IfNotDrifted]
                        type: string
                        description: 'Default: "Always".'
                      comparisonOption:
                        enum: [PartialComparison, FullComparison]
                        type: string
                        description: 'Default: "PartialComparison".'
                      allowCoOwnership: {type: boolean}
                      serverSideApplyConfig:
                        type: object
                        properties:
                          force: {type: boolean}
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  deleteStrategy:
                    type: object
                    properties:
                      propagationPolicy:
                        enum: [Delete, Abandon]
                        type: string
                        description: Unless it is given, deleting the placement removes everything but namespaces,
                          volumes and CRDs.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              revisionHistoryLimit: {maximum: 1000, minimum: 1, type: integer, description: 'Default: 10.'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Scheduled, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].status', type: string,
      priority: 0}
    - {name: Applied, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementApplied")].status', type: string,
      priority: 0}
    - {name: Available, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].status', type: string,
      priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
  - served: true
    storage: false
    name: v1
    schema:
      openAPIV3Schema:
        type: object
        description: Places cluster-wide objects, and namespaces with what they hold, together on members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [resourceSelectors]
            type: object
            properties:
              resourceSelectors:
                maxItems: 100
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
              policy:
                type: object
                properties:
                  placementType:
                    enum: [PickAll, PickN, PickFixed]
                    type: string
                    description: 'Default: "PickAll".'
                  clusterNames:
                    type: array
                    items: {type: string}
                  numberOfClusters: {maximum: 2147483647, minimum: 0, type: integer}
                  affinity:
                    type: object
                    properties:
                      clusterAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            properties:
                              clusterSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [name, operator, values]
                                            type: object
                                            properties:
                                              name: {minLength: 1, type: string}
                                              operator:
                                                enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                                type: string
                                              values:
                                                maxItems: 1
                                                minItems: 1
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              required: [weight, preference]
                              type: object
                              properties:
                                weight: {maximum: 100, minimum: -100, type: integer}
                                preference:
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties: {type: string}
                                        matchExpressions:
                                          type: array
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {minLength: 1, type: string}
                                              operator:
                                                enum: [In, NotIn, Exists, DoesNotExist]
                                                type: string
                                              values:
                                                type: array
                                                items: {type: string}
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    propertySorter:
                                      required: [name]
                                      type: object
                                      properties:
                                        name: {minLength: 1, type: string}
                                        sortOrder:
                                          enum: [Descending, Ascending]
                                          type: string
                                          description: 'Default: "Descending".'
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpreadConstraints:
                    type: array
                    items:
                      required: [topologyKey]
                      type: object
                      properties:
                        topologyKey: {minLength: 1, type: string}
                        maxSkew: {minimum: 1, type: integer, description: 'Default: 1.'}
                        whenUnsatisfiable:
                          enum: [DoNotSchedule, ScheduleAnyway]
                          type: string
                          description: 'Default: "DoNotSchedule".'
                      x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator:
                          enum: [Equal, Exists]
                          type: string
                        value: {type: string}
                        effect:
                          enum: [NoSchedule, PreferNoSchedule, NoExecute]
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              strategy:
                type: object
                properties:
                  type:
                    enum: [RollingUpdate, External]
                    type: string
                    description: 'Default: "RollingUpdate".'
                  rollingUpdate:
                    type: object
                    properties:
                      maxUnavailable: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      maxSurge: {x-kubernetes-int-or-string: true, description: 'Default: "25%".'}
                      unavailablePeriodSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default:
                          60.'}
                    x-kubernetes-preserve-unknown-fields: true
                  applyStrategy:
                    type: object
                    properties:
                      type:
                        enum: [ClientSideApply, ServerSideApply, ReportDiff]
                        type: string
                        description: 'Both ways to apply own the fields that the hub sets, and leave the others.
                          Default: "ClientSideApply".'
                      whenToTakeOver:
                        enum: [Always, IfNoDiff, Never]
                        type: string
                        description: 'When an object that somebody else made on a member becomes ours. Default:
                          "Always".'
                      whenToApply:
                        enum: [Always, IfNotDrifted]
                        type: string
                        description: 'Default: "Always".'
                      comparisonOption:
                        enum: [PartialComparison, FullComparison]
                        type: string
                        description: 'Default: "PartialComparison".'
                      allowCoOwnership: {type: boolean}
                      serverSideApplyConfig:
                        type: object
                        properties:
                          force: {type: boolean}
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                  deleteStrategy:
                    type: object
                    properties:
                      propagationPolicy:
                        enum: [Delete, Abandon]
                        type: string
                        description: Unless it is given, deleting the placement removes everything but namespaces,
                          volumes and CRDs.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              revisionHistoryLimit: {maximum: 1000, minimum: 1, type: integer, description: 'Default: 10.'}
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Scheduled, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementScheduled")].status', type: string,
      priority: 0}
    - {name: Applied, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementApplied")].status', type: string,
      priority: 0}
    - {name: Available, jsonPath: '.status.conditions[?(@.type=="ClusterResourcePlacementAvailable")].status', type: string,
      priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceoverrides.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: placement.kubernetes-fleet.io
  scope: Namespaced
  names:
    kind: ResourceOverride
    listKind: ResourceOverrideList
    plural: resourceoverrides
    singular: resourceoverride
    shortNames: [ro]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of its namespace for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, resourceSelectors]
            type: object
            properties:
              placement:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string}
                  scope:
                    enum: [Cluster, Namespaced]
                    type: string
                    description: 'Default: "Cluster".'
                x-kubernetes-preserve-unknown-fields: true
              policy:
                required: [overrideRules]
                type: object
                properties:
                  overrideRules:
                    minItems: 1
                    type: array
                    items:
                      type: object
                      properties:
                        clusterSelector:
                          type: object
                          description: An absent one matches no member, and an empty one every member.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                properties:
                                  labelSelector:
                                    type: object
                                    properties:
                                      matchLabels:
                                        type: object
                                        additionalProperties: {type: string}
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [key, operator]
                                          type: object
                                          properties:
                                            key: {minLength: 1, type: string}
                                            operator:
                                              enum: [In, NotIn, Exists, DoesNotExist]
                                              type: string
                                            values:
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  propertySelector:
                                    type: object
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [name, operator, values]
                                          type: object
                                          properties:
                                            name: {minLength: 1, type: string}
                                            operator:
                                              enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                              type: string
                                            values:
                                              maxItems: 1
                                              minItems: 1
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        overrideType:
                          enum: [JSONPatch, Delete]
                          type: string
                          description: 'Default: "JSONPatch".'
                        jsonPatchOverrides:
                          type: array
                          items:
                            required: [op, path]
                            type: object
                            properties:
                              op:
                                enum: [add, remove, replace]
                                type: string
                              path: {type: string}
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
  - served: true
    storage: false
    name: v1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of its namespace for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, resourceSelectors]
            type: object
            properties:
              placement:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string}
                  scope:
                    enum: [Cluster, Namespaced]
                    type: string
                    description: 'Default: "Cluster".'
                x-kubernetes-preserve-unknown-fields: true
              policy:
                required: [overrideRules]
                type: object
                properties:
                  overrideRules:
                    minItems: 1
                    type: array
                    items:
                      type: object
                      properties:
                        clusterSelector:
                          type: object
                          description: An absent one matches no member, and an empty one every member.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                properties:
                                  labelSelector:
                                    type: object
                                    properties:
                                      matchLabels:
                                        type: object
                                        additionalProperties: {type: string}
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [key, operator]
                                          type: object
                                          properties:
                                            key: {minLength: 1, type: string}
                                            operator:
                                              enum: [In, NotIn, Exists, DoesNotExist]
                                              type: string
                                            values:
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  propertySelector:
                                    type: object
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [name, operator, values]
                                          type: object
                                          properties:
                                            name: {minLength: 1, type: string}
                                            operator:
                                              enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                              type: string
                                            values:
                                              maxItems: 1
                                              minItems: 1
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        overrideType:
                          enum: [JSONPatch, Delete]
                          type: string
                          description: 'Default: "JSONPatch".'
                        jsonPatchOverrides:
                          type: array
                          items:
                            required: [op, path]
                            type: object
                            properties:
                              op:
                                enum: [add, remove, replace]
                                type: string
                              path: {type: string}
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
  - served: true
    storage: false
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes objects of its namespace for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, resourceSelectors]
            type: object
            properties:
              placement:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string}
                  scope:
                    enum: [Cluster, Namespaced]
                    type: string
                    description: 'Default: "Cluster".'
                x-kubernetes-preserve-unknown-fields: true
              policy:
                required: [overrideRules]
                type: object
                properties:
                  overrideRules:
                    minItems: 1
                    type: array
                    items:
                      type: object
                      properties:
                        clusterSelector:
                          type: object
                          description: An absent one matches no member, and an empty one every member.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                properties:
                                  labelSelector:
                                    type: object
                                    properties:
                                      matchLabels:
                                        type: object
                                        additionalProperties: {type: string}
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [key, operator]
                                          type: object
                                          properties:
                                            key: {minLength: 1, type: string}
                                            operator:
                                              enum: [In, NotIn, Exists, DoesNotExist]
                                              type: string
                                            values:
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  propertySelector:
                                    type: object
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [name, operator, values]
                                          type: object
                                          properties:
                                            name: {minLength: 1, type: string}
                                            operator:
                                              enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                              type: string
                                            values:
                                              maxItems: 1
                                              minItems: 1
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        overrideType:
                          enum: [JSONPatch, Delete]
                          type: string
                          description: 'Default: "JSONPatch".'
                        jsonPatchOverrides:
                          type: array
                          items:
                            required: [op, path]
                            type: object
                            properties:
                              op:
                                enum: [add, remove, replace]
                                type: string
                              path: {type: string}
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              resourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourceoverrides.placement.kubernetes-fleet.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: placement.kubernetes-fleet.io
  scope: Cluster
  names:
    kind: ClusterResourceOverride
    listKind: ClusterResourceOverrideList
    plural: clusterresourceoverrides
    singular: clusterresourceoverride
    shortNames: [cro]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes cluster-wide objects, or a namespace and what it holds, for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, clusterResourceSelectors]
            type: object
            properties:
              placement:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string}
                  scope:
                    enum: [Cluster, Namespaced]
                    type: string
                    description: 'Default: "Cluster".'
                x-kubernetes-preserve-unknown-fields: true
              policy:
                required: [overrideRules]
                type: object
                properties:
                  overrideRules:
                    minItems: 1
                    type: array
                    items:
                      type: object
                      properties:
                        clusterSelector:
                          type: object
                          description: An absent one matches no member, and an empty one every member.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                properties:
                                  labelSelector:
                                    type: object
                                    properties:
                                      matchLabels:
                                        type: object
                                        additionalProperties: {type: string}
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [key, operator]
                                          type: object
                                          properties:
                                            key: {minLength: 1, type: string}
                                            operator:
                                              enum: [In, NotIn, Exists, DoesNotExist]
                                              type: string
                                            values:
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  propertySelector:
                                    type: object
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [name, operator, values]
                                          type: object
                                          properties:
                                            name: {minLength: 1, type: string}
                                            operator:
                                              enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                              type: string
                                            values:
                                              maxItems: 1
                                              minItems: 1
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        overrideType:
                          enum: [JSONPatch, Delete]
                          type: string
                          description: 'Default: "JSONPatch".'
                        jsonPatchOverrides:
                          type: array
                          items:
                            required: [op, path]
                            type: object
                            properties:
                              op:
                                enum: [add, remove, replace]
                                type: string
                              path: {type: string}
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              clusterResourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
  - served: true
    storage: false
    name: v1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes cluster-wide objects, or a namespace and what it holds, for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, clusterResourceSelectors]
            type: object
            properties:
              placement:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string}
                  scope:
                    enum: [Cluster, Namespaced]
                    type: string
                    description: 'Default: "Cluster".'
                x-kubernetes-preserve-unknown-fields: true
              policy:
                required: [overrideRules]
                type: object
                properties:
                  overrideRules:
                    minItems: 1
                    type: array
                    items:
                      type: object
                      properties:
                        clusterSelector:
                          type: object
                          description: An absent one matches no member, and an empty one every member.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                properties:
                                  labelSelector:
                                    type: object
                                    properties:
                                      matchLabels:
                                        type: object
                                        additionalProperties: {type: string}
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [key, operator]
                                          type: object
                                          properties:
                                            key: {minLength: 1, type: string}
                                            operator:
                                              enum: [In, NotIn, Exists, DoesNotExist]
                                              type: string
                                            values:
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  propertySelector:
                                    type: object
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [name, operator, values]
                                          type: object
                                          properties:
                                            name: {minLength: 1, type: string}
                                            operator:
                                              enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                              type: string
                                            values:
                                              maxItems: 1
                                              minItems: 1
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        overrideType:
                          enum: [JSONPatch, Delete]
                          type: string
                          description: 'Default: "JSONPatch".'
                        jsonPatchOverrides:
                          type: array
                          items:
                            required: [op, path]
                            type: object
                            properties:
                              op:
                                enum: [add, remove, replace]
                                type: string
                              path: {type: string}
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              clusterResourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
  - served: true
    storage: false
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Changes cluster-wide objects, or a namespace and what it holds, for some members.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [policy, clusterResourceSelectors]
            type: object
            properties:
              placement:
                required: [name]
                type: object
                properties:
                  name: {minLength: 1, type: string}
                  scope:
                    enum: [Cluster, Namespaced]
                    type: string
                    description: 'Default: "Cluster".'
                x-kubernetes-preserve-unknown-fields: true
              policy:
                required: [overrideRules]
                type: object
                properties:
                  overrideRules:
                    minItems: 1
                    type: array
                    items:
                      type: object
                      properties:
                        clusterSelector:
                          type: object
                          description: An absent one matches no member, and an empty one every member.
                          properties:
                            clusterSelectorTerms:
                              type: array
                              items:
                                type: object
                                properties:
                                  labelSelector:
                                    type: object
                                    properties:
                                      matchLabels:
                                        type: object
                                        additionalProperties: {type: string}
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [key, operator]
                                          type: object
                                          properties:
                                            key: {minLength: 1, type: string}
                                            operator:
                                              enum: [In, NotIn, Exists, DoesNotExist]
                                              type: string
                                            values:
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  propertySelector:
                                    type: object
                                    properties:
                                      matchExpressions:
                                        type: array
                                        items:
                                          required: [name, operator, values]
                                          type: object
                                          properties:
                                            name: {minLength: 1, type: string}
                                            operator:
                                              enum: [Gt, Ge, Eq, Ne, Lt, Le]
                                              type: string
                                            values:
                                              maxItems: 1
                                              minItems: 1
                                              type: array
                                              items: {type: string}
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        overrideType:
                          enum: [JSONPatch, Delete]
                          type: string
                          description: 'Default: "JSONPatch".'
                        jsonPatchOverrides:
                          type: array
                          items:
                            required: [op, path]
                            type: object
                            properties:
                              op:
                                enum: [add, remove, replace]
                                type: string
                              path: {type: string}
                              value: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              clusterResourceSelectors:
                minItems: 1
                type: array
                items:
                  required: [version, kind]
                  type: object
                  properties:
                    group: {type: string}
                    version: {minLength: 1, type: string}
                    kind: {minLength: 1, type: string}
                    name: {type: string}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            required: [key, operator]
                            type: object
                            properties:
                              key: {minLength: 1, type: string}
                              operator:
                                enum: [In, NotIn, Exists, DoesNotExist]
                                type: string
                              values:
                                type: array
                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    selectionScope:
                      enum: [NamespaceWithResources, NamespaceOnly, NamespaceWithResourceSelectors]
                      type: string
                      description: 'Default: "NamespaceWithResources".'
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, jsonPath: '.status.conditions[?(@.type=="Accepted")].status', type: string, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
    - {name: Message, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: uniteddeployments.apps.kruise.io
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: 'Prune=false,Delete=false'}
spec:
  group: apps.kruise.io
  scope: Namespaced
  names:
    kind: UnitedDeployment
    listKind: UnitedDeploymentList
    plural: uniteddeployments
    singular: uniteddeployment
    shortNames: [ud]
    categories: []
  versions:
  - served: true
    storage: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: Keeps one workload for each subset of nodes, and allocates replicas among them.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [selector, template, topology]
            type: object
            properties:
              replicas: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default: 1.', default: 1}
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties: {type: string}
                  matchExpressions:
                    type: array
                    items:
                      required: [key, operator]
                      type: object
                      properties:
                        key: {minLength: 1, type: string}
                        operator:
                          enum: [In, NotIn, Exists, DoesNotExist]
                          type: string
                        values:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              template:
                type: object
                properties:
                  deploymentTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                  statefulSetTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                  advancedStatefulSetTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                  cloneSetTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              topology:
                required: [subsets]
                type: object
                properties:
                  subsets:
                    minItems: 1
                    type: array
                    items:
                      required: [name]
                      type: object
                      properties:
                        name: {pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$', type: string}
                        nodeSelectorTerm:
                          type: object
                          additionalProperties:
                            type: array
                            items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        tolerations:
                          type: array
                          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        replicas: {x-kubernetes-int-or-string: true, nullable: true}
                        minReplicas: {x-kubernetes-int-or-string: true, nullable: true}
                        maxReplicas: {x-kubernetes-int-or-string: true, nullable: true}
                        patch: {type: object, description: A strategic merge patch for the pod template., x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                  scheduleStrategy:
                    type: object
                    properties:
                      type:
                        enum: [Fixed, Adaptive]
                        type: string
                        description: 'Default: "Fixed".'
                      adaptive:
                        type: object
                        properties:
                          rescheduleCriticalSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'How
                              long a pod may be unschedulable before its subset is passed over. Default: 30.'}
                          unschedulableDuration: {maximum: 2147483647, minimum: 0, type: integer, description: 'For
                              how long it is passed over. Default: 300.'}
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                type: object
                properties:
                  type:
                    type: string
                    enum: [Manual]
                    description: 'Default: "Manual".'
                  manualUpdate:
                    type: object
                    properties:
                      partitions:
                        type: object
                        description: How many of a subset's pods keep the old template.
                        additionalProperties: {maximum: 2147483647, minimum: 0, type: integer}
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              revisionHistoryLimit: {maximum: 2147483647, minimum: 0, type: integer, description: 'For each subset''s
                  workload. Default: 10.'}
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration: {type: integer}
              replicas: {type: integer}
              readyReplicas: {type: integer}
              updatedReplicas: {type: integer}
              labelSelector: {type: string}
              subsetReplicas:
                type: object
                additionalProperties: {type: integer}
              subsetStatuses:
                type: array
                items:
                  required: [name]
                  type: object
                  properties:
                    name: {type: string}
                    replicas: {type: integer}
                    readyReplicas: {type: integer}
                    partition: {type: integer}
                    unschedulableUntil: {format: date-time, type: string}
              conditions:
                type: array
                items:
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
        required: [spec]
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.labelSelector}
    additionalPrinterColumns:
    - {name: Desired, jsonPath: .spec.replicas, type: integer, priority: 0}
    - {name: Current, jsonPath: .status.replicas, type: integer, priority: 0}
    - {name: Updated, jsonPath: .status.updatedReplicas, type: integer, priority: 0}
    - {name: Ready, jsonPath: .status.readyReplicas, type: integer, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
  - served: true
    storage: false
    name: v1beta1
    schema:
      openAPIV3Schema:
        type: object
        description: Keeps one workload for each subset of nodes, and allocates replicas among them.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            required: [selector, template, topology]
            type: object
            properties:
              replicas: {maximum: 2147483647, minimum: 0, type: integer, description: 'Default: 1.', default: 1}
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties: {type: string}
                  matchExpressions:
                    type: array
                    items:
                      required: [key, operator]
                      type: object
                      properties:
                        key: {minLength: 1, type: string}
                        operator:
                          enum: [In, NotIn, Exists, DoesNotExist]
                          type: string
                        values:
                          type: array
                          items: {type: string}
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              template:
                type: object
                properties:
                  deploymentTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                  statefulSetTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                  advancedStatefulSetTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                  cloneSetTemplate:
                    required: [spec]
                    type: object
                    properties:
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              topology:
                required: [subsets]
                type: object
                properties:
                  subsets:
                    minItems: 1
                    type: array
                    items:
                      required: [name]
                      type: object
                      properties:
                        name: {pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$', type: string}
                        nodeSelectorTerm:
                          type: object
                          additionalProperties:
                            type: array
                            items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        tolerations:
                          type: array
                          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        replicas: {x-kubernetes-int-or-string: true, nullable: true}
                        minReplicas: {x-kubernetes-int-or-string: true, nullable: true}
                        maxReplicas: {x-kubernetes-int-or-string: true, nullable: true}
                        patch: {type: object, description: A strategic merge patch for the pod template., x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                  scheduleStrategy:
                    type: object
                    properties:
                      type:
                        enum: [Fixed, Adaptive]
                        type: string
                        description: 'Default: "Fixed".'
                      adaptive:
                        type: object
                        properties:
                          rescheduleCriticalSeconds: {maximum: 2147483647, minimum: 0, type: integer, description: 'How
                              long a pod may be unschedulable before its subset is passed over. Default: 30.'}
                          unschedulableDuration: {maximum: 2147483647, minimum: 0, type: integer, description: 'For
                              how long it is passed over. Default: 300.'}
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                type: object
                properties:
                  type:
                    type: string
                    enum: [Manual]
                    description: 'Default: "Manual".'
                  manualUpdate:
                    type: object
                    properties:
                      partitions:
                        type: object
                        description: How many of a subset's pods keep the old template.
                        additionalProperties: {maximum: 2147483647, minimum: 0, type: integer}
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              revisionHistoryLimit: {maximum: 2147483647, minimum: 0, type: integer, description: 'For each subset''s
                  workload. Default: 10.'}
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration: {type: integer}
              replicas: {type: integer}
              readyReplicas: {type: integer}
              updatedReplicas: {type: integer}
              labelSelector: {type: string}
              subsetReplicas:
                type: object
                additionalProperties: {type: integer}
              subsetStatuses:
                type: array
                items:
                  required: [name]
                  type: object
                  properties:
                    name: {type: string}
                    replicas: {type: integer}
                    readyReplicas: {type: integer}
                    partition: {type: integer}
                    unschedulableUntil: {format: date-time, type: string}
              conditions:
                type: array
                items:
                  required: [type, status, reason, lastTransitionTime]
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {format: date-time, type: string}
        required: [spec]
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.labelSelector}
    additionalPrinterColumns:
    - {name: Desired, jsonPath: .spec.replicas, type: integer, priority: 0}
    - {name: Current, jsonPath: .status.replicas, type: integer, priority: 0}
    - {name: Updated, jsonPath: .status.updatedReplicas, type: integer, priority: 0}
    - {name: Ready, jsonPath: .status.readyReplicas, type: integer, priority: 0}
    - {name: Age, jsonPath: .metadata.creationTimestamp, type: date, priority: 0}
