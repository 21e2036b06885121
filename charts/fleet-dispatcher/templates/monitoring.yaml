{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "fleet-dispatcher.metadata" (list $ "fleet-dispatcher" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "fleet-dispatcher.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fleet-dispatcher.metadata" (list $ "fleet-dispatcher-dashboard" .labels) }}
data:
  fleet-dispatcher.json: |
    {{- $.Files.Get "generated/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
