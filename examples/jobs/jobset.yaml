# Training on two 8-GPU nodes, and then an evaluation, whose GPU is held for it meanwhile.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  failurePolicy: {maxRestarts: 2}
  replicatedJobs:
    - name: train
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: train
                  image: registry.example.com/ml/pretrain:3.1
                  args: [--coordinator=pretrain-train-0-0.pretrain, --checkpoints=s3://runs/pretrain]
                  resources:
                    requests: {cpu: 16, memory: 128Gi}
                    limits: {nvidia.com/gpu: 8}
    - name: evaluate
      dependsOn: [{name: train, status: Complete}]
      template:
        spec:
          completions: 1
          template:
            spec:
              containers:
                - name: evaluate
                  image: registry.example.com/ml/evaluate:3.1
                  args: [--model=s3://runs/pretrain]
                  resources:
                    requests: {cpu: 4, memory: 32Gi}
                    limits: {nvidia.com/gpu: 1}
