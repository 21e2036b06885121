# For the training operator. With the MPI operator, write apiVersion: kubeflow.org/v2beta1.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: allreduce
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: registry.example.com/ml/allreduce:3.1
              command: [mpirun, -np, "4", python, train.py]
              resources:
                requests: {cpu: 500m, memory: 1Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: registry.example.com/ml/allreduce:3.1
              resources:
                requests: {cpu: 2, memory: 8Gi}
                limits: {nvidia.com/gpu: 2}
