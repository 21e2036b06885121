# Gradient boosting on three CPU pods.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: churn
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template: &booster
        spec:
          containers:
            - name: xgboost
              image: registry.example.com/ml/churn:0.9
              args: [--rounds=200, --data=s3://datasets/churn]
              resources:
                requests: {cpu: 2, memory: 4Gi}
    Worker:
      replicas: 2
      template: *booster
