apiVersion: v2
name: fleet-dispatcher
description: Queues AI batch jobs on a hub, runs each gang whole on a member cluster, and moves it when it loses pods.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
