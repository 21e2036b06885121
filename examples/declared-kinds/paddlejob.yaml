apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: ernie
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: paddle
              image: registry.example.com/ernie:1.0
              command: [python, -m, paddle.distributed.launch, train.py]
              resources:
                requests: {cpu: "8", memory: 64Gi}
                limits: {nvidia.com/gpu: 8}
