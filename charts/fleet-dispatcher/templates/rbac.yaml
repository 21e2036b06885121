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
{{- if .Values.streams.enabled }}
---
{{ .Files.Get "generated/streams.yaml" }}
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
{{- range $role, $namespaces := dict "submitter" .Values.submitters "debugger" .Values.debuggers }}
{{- range $namespace, $subjects := $namespaces }}
{{- include "fleet-dispatcher.binding" (dict "name" (printf "fleet-dispatcher-%ss" $role) "role" (printf "fleet-dispatcher-%s" $role) "subjects" $subjects "namespace" $namespace) }}
{{- end }}
{{- end }}
