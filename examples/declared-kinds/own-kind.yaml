# A declaration of an in-house kind, and a job of that kind.
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: DeclaredKind
metadata:
  name: rollouts.ml.example.com
spec:
  group: ml.example.com
  version: v1
  kind: Rollout
  plural: rollouts
  roles:
    - {form: Single, name: learner, path: spec.learner}
    - {form: Single, name: actor, path: spec.actors, replicasPath: count, minReplicasPath: minCount}
  leaders: [learner]
  pods:
    indexLabel: ml.example.com/index
  suspendPath: spec.paused
  status:
    phasePath: status.phase
    pending: [Pending]
    running: [Running]
    suspended: [Paused]
    succeeded: [Done]
    failed: [Error]
---
apiVersion: ml.example.com/v1
kind: Rollout
metadata:
  name: cartpole
spec:
  learner:
    template:
      spec:
        containers:
          - name: learner
            image: registry.example.com/learner:1.0
            resources:
              limits: {nvidia.com/gpu: 1}
  actors:
    count: 16
    minCount: 8
    template:
      spec:
        containers:
          - name: actor
            image: registry.example.com/actor:1.0
            resources:
              requests: {cpu: "2", memory: 4Gi}
