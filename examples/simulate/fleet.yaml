# Three members, and two teams that each own half of the fleet's on-demand GPUs.
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: SimulatedFleet
spec:
  members:
    - name: east
      nodes:
        - {count: 6, gpus: 8}
    - name: west
      nodes:
        - {count: 2, gpus: 8}
        - {count: 2, gpus: 8, spot: true}
    - name: north
      nodes:
        - {count: 2, gpus: 8, spot: true}
---
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: FleetQueue
metadata:
  name: research
spec:
  guaranteed: {nvidia.com/gpu: 32}
---
apiVersion: fleet-dispatcher.dev/v1alpha1
kind: FleetQueue
metadata:
  name: product
spec:
  guaranteed: {nvidia.com/gpu: 32}
