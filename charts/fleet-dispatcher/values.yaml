# No image is published. Build the Dockerfile, push it, and name it here.
image:
  repository: fleet-dispatcher
  tag: "" # The chart's appVersion, unless given.
  pullPolicy: IfNotPresent
  pullSecrets: []

# One dispatches, and the others stand by with warm caches.
replicas: 2

# What `dispatcher run --config` takes. See docs/reference.md.
settings: {}

distribution:
  # Placement policies can select any kind, so distributing objects needs the right to read the whole hub.
  # Policies that steer jobs work without it.
  enabled: false

streams:
  # `dispatcher exec` and `port-forward`, for the members that then join with --streams. The hub's API server
  # must reach port 8443 of the controller's pods. See docs/exec.md.
  enabled: false

# Other projects' CRDs that the hub already has, such as tfjobs.kubeflow.org. Helm finds them by itself.
# Name them where the chart is rendered without a cluster, as by Argo CD.
skipCrds: []

# The declared kinds to give rights for: volcano, paddle, or the spec of a DeclaredKind. Apply each
# DeclaredKind itself once the chart is installed. See docs/declared-kinds.md.
declaredKinds: []

# Who holds the roles in every namespace, as RBAC subjects: {kind: Group, name: on-call}.
viewers: []
operators: []
# Who may submit, by namespace: {team-a: [{kind: Group, name: team-a}]}. Each namespace must exist.
submitters: {}
# Who may view jobs, exec in their pods and forward their ports, in the same form.
debuggers: {}
# The accounts that may put anybody's name on a job, such as a pipeline's or Argo CD's: a name as
# `kubectl auth whoami` shows it, or group:NAME. See docs/users.md.
submitForOthers: []

monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Where your copy of docs/runbooks is served.
    runbookUrl: docs/runbooks
    queueWaitSeconds: 14400
    failoverSeconds: 900
    disruptionsInTenMinutes: 5
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
  # An OTLP/HTTP collector for traces, such as http://collector.monitoring:4318.
  otlpEndpoint: ""

serviceAccount:
  # Such as the cloud identity that a credential plug-in uses.
  annotations: {}

# There is no limit, since memory grows with the members' pods and a killed leader delays failovers.
resources:
  requests:
    cpu: 500m
    memory: 512Mi

env: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
