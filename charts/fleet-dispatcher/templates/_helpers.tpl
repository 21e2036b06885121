{{- define "fleet-dispatcher.selector" -}}
app.kubernetes.io/name: fleet-dispatcher
app.kubernetes.io/component: controller
{{- end }}

{{- define "fleet-dispatcher.labels" -}}
{{ include "fleet-dispatcher.selector" . }}
app.kubernetes.io/part-of: fleet-dispatcher
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* A hub has one release, so names are fixed. Takes the root, a name and, optionally, more labels. */}}
{{- define "fleet-dispatcher.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: fleet-dispatcher
  labels:
    {{- include "fleet-dispatcher.labels" (first .) | nindent 4 }}
    {{- range (slice . 2) }}
    {{- with . }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}

{{/* Takes a binding's name, its ClusterRole, its subjects, and a namespace or "" for all. */}}
{{- define "fleet-dispatcher.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .role }}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}
