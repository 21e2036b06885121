# Runs train.py, which travels with the job:
#   kubectl create configmap resumable --from-file=train.py
# `make demo-real` runs this very job, and moves it.
# Each member needs a claim named `checkpoints` on the same shared storage, with the label
# fleet-dispatcher.dev/shared=true. Without that label the job stays on the member where it started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: resumable
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &trainer
        spec:
          # Within the cloud's notice: two minutes on AWS, 30 s on GKE and AKS.
          terminationGracePeriodSeconds: 25
          containers:
            - name: pytorch
              image: registry.example.com/ml/pytorch:2.13
              command: [torchrun, /app/train.py, "--checkpoints=/checkpoints/$(DISPATCHER_JOB_UID)"]
              resources:
                requests: {cpu: 2, memory: 4Gi}
              volumeMounts:
                - {name: script, mountPath: /app}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - {name: script, configMap: {name: resumable}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *trainer
