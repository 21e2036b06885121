# Three pods, each with four GPUs of at least 80 GiB. The queue is charged 12 of nvidia.com/gpu.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: four-large-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 4
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: claimed
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          resourceClaims:
            - {name: gpus, resourceClaimTemplateName: four-large-gpus}
          containers:
            - name: pytorch
              image: example.com/train
              resources:
                requests: {cpu: "8", memory: 64Gi}
                claims: [{name: gpus}]
    Worker:
      replicas: 2
      template: *pod
