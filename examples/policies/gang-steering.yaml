# PyTorchJobs with the label `run: nightly` are queued, and each runs whole on east if it fits there, or else
# on west. One that can't start within two minutes is tried elsewhere.
apiVersion: policy.one.alibabacloud.com/v1alpha1
kind: PropagationPolicy
metadata:
  name: nightly-training
spec:
  resourceSelectors:
    - apiVersion: kubeflow.org/v1
      kind: PyTorchJob
      labelSelector:
        matchLabels: {run: nightly}
  propagateDeps: true
  placement:
    clusterAffinities:
      - {affinityName: near-the-data, clusterNames: [east]}
      - {affinityName: fallback, clusterNames: [west]}
    replicaScheduling:
      replicaSchedulingType: Divided
      customSchedulingType: Gang
  failover:
    application:
      decisionConditions: {tolerationSeconds: 120}
      purgeMode: Directly
      statePreservation:
        rules:
          - aliasLabelName: example.com/workers-lost
            jsonPath: "{.replicaStatuses.Worker.failed}"
