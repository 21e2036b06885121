{{- /* What `dispatcher install` also applies. The hub's identity is in no release: see docs/install.md. */}}
{{- range list "crds" "admission" "roles" }}
---
{{ $.Files.Get (printf "generated/%s.yaml" .) }}
{{- end }}
