# Real Spark counts the primes below two million. For `dispatcher sandbox up --real`:
#   dispatcher sandbox load spark
#   kubectl apply -f examples/sandbox/spark.yaml
#   dispatcher logs -f primes
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark
---
# The driver creates and deletes its executors. This Role travels to the member with the account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spark}
subjects:
  - {kind: ServiceAccount, name: spark}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: primes
data:
  primes.py: |
    from math import isqrt

    from pyspark import SparkContext


    def is_prime(number):
        return all(number % divisor for divisor in range(2, isqrt(number) + 1))


    with SparkContext() as spark:
        spark.setLogLevel("WARN")
        count = spark.range(2, 2_000_000, numSlices=8).filter(is_prime).count()
    print(f"There are {count} primes below two million")
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: primes
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.4
  image: sandbox.local/spark:4.0.4
  mainApplicationFile: local:///app/primes.py
  driver:
    serviceAccount: spark
    memory: 1g
    configMaps:
      - {name: primes, path: /app}
  executor:
    instances: 2
    memory: 1g
