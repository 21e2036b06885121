# Fine-tuning on two 8-GPU nodes, once the model is downloaded. The runtime is usually the hub admin's.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: tune-llama
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch-with-model}
  initializer:
    model: {storageUri: "s3://models/llama-8b"}
  trainer:
    numNodes: 2
    command: [torchrun, tune.py, --checkpoints=s3://runs/tune-llama]
    resourcesPerNode:
      requests: {cpu: 16, memory: 128Gi}
      limits: {nvidia.com/gpu: 8}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-with-model
  labels:
    trainer.kubeflow.org/framework: torch
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: model-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: model-initializer}
            spec:
              template:
                spec:
                  containers:
                    - name: model-initializer
                      image: registry.example.com/ml/fetch-model:1.0
                      resources:
                        requests: {cpu: 1, memory: 2Gi}
                      volumeMounts: [{name: initializer, mountPath: /workspace}]
                  volumes: &workspace
                    - {name: initializer, nfs: {server: files.example.com, path: /models}}
        - name: node
          dependsOn: [{name: model-initializer, status: Complete}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: registry.example.com/ml/tune:2.4
                      volumeMounts: [{name: initializer, mountPath: /workspace}]
                  volumes: *workspace
