# For `dispatcher sandbox up --real`, whose nodes have this image. Try: dispatcher logs -f hello
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  managedBy: fleet-dispatcher.dev/hub
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: sandbox.local/busybox:1
          command:
            - sh
            - -c
            - |
              trap 'echo told to stop; exit 143' TERM
              echo "attempt $DISPATCHER_ATTEMPT on $DISPATCHER_CLUSTER has $NVIDIA_VISIBLE_DEVICES"
              for step in $(seq 120); do echo "step $step"; sleep 1; done
          resources:
            limits: {nvidia.com/gpu: 4}
