# A parameter server on CPUs, and two Workers with a GPU each.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: recommender
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  tfReplicaSpecs:
    PS:
      replicas: 1
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.example.com/ml/recommender:2.0
              resources:
                requests: {cpu: 2, memory: 8Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.example.com/ml/recommender:2.0
              resources:
                requests: {cpu: 2, memory: 4Gi}
                limits: {nvidia.com/gpu: 1}
