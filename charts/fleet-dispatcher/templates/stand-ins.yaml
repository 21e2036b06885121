{{- /*
CRDs for other projects' kinds, where the hub has none. On a live cluster they are hooks, so that no release
owns them: an admin may put the real ones in their place, and no upgrade then changes or deletes those.
They can't be under crds/, which Helm 4 applies over what exists.
*/}}
{{- $live := lookup "v1" "Namespace" "" "kube-system" }}
{{- $crds := list }}
{{- range splitList "\n---\n" (.Files.Get "generated/stand-ins.yaml") }}
{{- $crds = append $crds (fromYaml .) }}
{{- end }}
{{- range (include "fleet-dispatcher.declared" . | fromJson).kinds }}
{{- $crds = append $crds .crd }}
{{- end }}
{{- range $crd := $crds }}
{{- $exists := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- if not (or $exists (has $crd.metadata.name $.Values.skipCrds)) }}
{{- if $live }}
{{- $_ := set $crd.metadata.annotations "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
