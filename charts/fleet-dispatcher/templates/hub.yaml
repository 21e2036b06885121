{{- /* What `dispatcher install` also applies. The hub's identity is in no release: see docs/install.md. */}}
{{- range list "crds" "admission" }}
---
{{ $.Files.Get (printf "generated/%s.yaml" .) }}
{{- end }}
{{- $declared := (include "fleet-dispatcher.declared" . | fromJson).kinds }}
{{- range splitList "\n---\n" (.Files.Get "generated/roles.yaml") }}
{{- $role := fromYaml . }}
{{- range $declared }}
{{- with get .userRules $role.metadata.name }}{{ $_ := set $role "rules" (concat $role.rules .) }}{{ end }}
{{- end }}
---
{{ toYaml $role }}
{{- end }}
{{- range $declared }}
{{- range concat .policy .grant }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
