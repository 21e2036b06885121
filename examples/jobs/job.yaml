# Two shards of an evaluation, which start together.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  managedBy: fleet-dispatcher.dev/hub # Keeps the hub's own Job controller from running it.
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: evaluate
          image: registry.example.com/ml/evaluate:1.4
          args: ["--shard=$(JOB_COMPLETION_INDEX)", --shards=2]
          resources:
            requests: {cpu: 2, memory: 8Gi}
            limits: {nvidia.com/gpu: 1}
