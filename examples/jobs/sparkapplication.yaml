# A driver and three executors. On a real member, also name a driver.serviceAccount that may create pods.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: features
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.5
  image: registry.example.com/data/features:5.2
  mainApplicationFile: local:///opt/jobs/build_features.py
  driver:
    cores: 1
    memory: 2g
  executor:
    instances: 3
    cores: 2
    memory: 4g
