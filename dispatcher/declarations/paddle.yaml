# The Kubeflow training operator's PaddleJob, as of release 1.9.
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: DeclaredKind
metadata:
  name: paddlejobs.kubeflow.org
spec:
  group: kubeflow.org
  version: v1
  kind: PaddleJob
  plural: paddlejobs
  roles:
    - path: spec.paddleReplicaSpecs
      form: Map
      names: [Master, Worker]
      container: paddle
      replicasPath: replicas
      restartPolicyPath: restartPolicy
      defaultRestartPolicy: OnFailure
  leaders: [Master]
  pods:
    jobNameLabel: training.kubeflow.org/job-name
    roleLabel: training.kubeflow.org/replica-type
    indexLabel: training.kubeflow.org/replica-index
    indexedNames: true
    cleanPolicy: None
    cleanPolicyPath: spec.runPolicy.cleanPodPolicy
  suspendPath: spec.runPolicy.suspend
  ttlPath: spec.runPolicy.ttlSecondsAfterFinished
  deadlinePath: spec.runPolicy.activeDeadlineSeconds
  restartLimitPath: spec.runPolicy.backoffLimit
  priorityClassPath: spec.runPolicy.schedulingPolicy.priorityClass
  minAvailablePath: spec.runPolicy.schedulingPolicy.minAvailable
  omittedPaths: [spec.runPolicy.managedBy]
  status:
    conditionsPath: status.conditions
    pending: [Created, Restarting]
    running: [Running]
    suspended: [Suspended]
    succeeded: [Succeeded]
    failed: [Failed]
    startTimePath: status.startTime
    completionTimePath: status.completionTime
    copiedPaths: [status.replicaStatuses]
    activePaths: [status.replicaStatuses.*.active]
    failedPaths: [status.replicaStatuses.*.failed]
    deadlineWords: than specified deadline
    restartLimitWords: specified backoff limit
    # Kubeflow's SDK can't read a status without it.
    defaults: {replicaStatuses: {}}
