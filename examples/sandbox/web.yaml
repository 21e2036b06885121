# For `dispatcher sandbox up --real --streams`. Try: dispatcher port-forward web 8080
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: web
  labels:
    fleet-dispatcher.dev/queue: default
spec:
  pytorchReplicaSpecs:
    Master: &role
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: pytorch
              image: sandbox.local/busybox:1
              command:
                - sh
                - -c
                - |
                  trap 'exit 143' TERM
                  echo "$HOSTNAME, attempt $DISPATCHER_ATTEMPT on $DISPATCHER_CLUSTER" > /tmp/index.html
                  httpd -f -p 8080 -h /tmp & wait
              resources:
                limits: {nvidia.com/gpu: 8}
    Worker: *role
