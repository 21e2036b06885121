# What `dispatcher join west --autoscaling` can't say. For a member that has joined:
#   kubectl patch membercluster west --type merge --patch-file examples/members/autoscaling.yaml
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: MemberCluster
metadata:
  name: west
spec:
  secretRef: {name: member-west}
  autoscaling:
    timeoutSeconds: 900
    provisioningRequest:
      className: best-effort-atomic-scale-up.autoscaling.x-k8s.io
    nodeGroups:
    - name: gpu-a
      allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi}
      labels: {topology.kubernetes.io/zone: west-a}
    - name: gpu-b
      allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi}
      labels: {topology.kubernetes.io/zone: west-b}
      maxNodes: 2
