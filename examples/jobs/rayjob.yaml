# Batch inference on Ray. It starts with two GPU workers, and may grow to six within its queue's quota.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: embed
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  entrypoint: python embed.py --input s3://datasets/pages --output s3://embeddings/pages
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: registry.example.com/ml/embed:1.2
              resources:
                requests: {cpu: 2, memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 6
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: registry.example.com/ml/embed:1.2
                resources:
                  requests: {cpu: 4, memory: 16Gi}
                  limits: {nvidia.com/gpu: 1}
