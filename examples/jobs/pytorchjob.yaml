# Data-parallel training on three pods of four GPUs. DISPATCHER_JOB_UID stays the same when the job moves,
# so a new attempt finds the last one's checkpoints.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: finetune
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  nprocPerNode: "4"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &trainer
        spec:
          containers:
            - name: pytorch
              image: registry.example.com/ml/finetune:1.4
              command: [torchrun, train.py, "--checkpoints=s3://checkpoints/$(DISPATCHER_JOB_UID)"]
              resources:
                requests: {cpu: 4, memory: 16Gi}
                limits: {nvidia.com/gpu: 4}
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *trainer
