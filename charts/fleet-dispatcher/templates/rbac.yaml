apiVersion: v1
kind: ServiceAccount
{{ include "fleet-dispatcher.metadata" (list . "fleet-dispatcher") }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{ .Files.Get "generated/controller.yaml" }}
{{- if .Values.distribution.enabled }}
---
{{ .Files.Get "generated/distribution.yaml" }}
{{- end }}
{{- if not (kindIs "invalid" .Values.settings.retentionSeconds) }}
---
{{ .Files.Get "generated/retention.yaml" }}
{{- end }}

{{- range $role, $subjects := dict "viewer" .Values.viewers "operator" .Values.operators }}
{{- if $subjects }}
{{- include "fleet-dispatcher.binding" (dict "name" (printf "fleet-dispatcher-%ss" $role) "role" (printf "fleet-dispatcher-%s" $role) "subjects" $subjects) }}
{{- end }}
{{- end }}
{{- range $namespace, $subjects := .Values.submitters }}
{{- include "fleet-dispatcher.binding" (dict "name" "fleet-dispatcher-submitters" "role" "fleet-dispatcher-submitter" "subjects" $subjects "namespace" $namespace) }}
{{- end }}
