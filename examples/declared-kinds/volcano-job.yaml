# The launcher's pod is made only once both workers are ready, and its end is the job's.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: allreduce
spec:
  # Volcano's gang plug-in counts only the pods that exist, so this leaves out the launcher.
  minAvailable: 2
  plugins:
    ssh: []
    svc: []
  tasks:
    - name: launcher
      replicas: 1
      dependsOn:
        name: [worker]
      policies:
        - {event: TaskCompleted, action: CompleteJob}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: launcher
              image: registry.example.com/allreduce:1.0
              resources:
                requests: {cpu: "1", memory: 1Gi}
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: registry.example.com/allreduce:1.0
              resources:
                requests: {cpu: "8", memory: 64Gi}
                limits: {nvidia.com/gpu: 8}
