# A change to try: research may borrow only 16 GPUs.
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: FleetQueue
metadata:
  name: research
spec:
  guaranteed: {nvidia.com/gpu: 32}
  limit: {nvidia.com/gpu: 48}
