{{/* As JSON, under `kinds`: for each of declaredKinds, the objects that `dispatcher install` would make. */}}
{{- define "fleet-dispatcher.declared" -}}
{{- $data := fromJson (.Files.Get "generated/declared.json") }}
{{- $kinds := list }}
{{- range .Values.declaredKinds }}
{{- $spec := . }}
{{- if kindIs "string" . }}{{ $spec = get $data.shipped . }}{{ end }}
{{- if has (printf "%s.%s" $spec.plural $spec.group) $data.builtIn }}
{{- fail (printf "declaredKinds: %s.%s is built in, and can't be declared" $spec.plural $spec.group) }}
{{- end }}
{{- $label := dig "pods" "jobNameLabel" "" $spec }}
{{- $text := toJson $data.objects | replace "@GROUP@" $spec.group | replace "@VERSION@" $spec.version }}
{{- $text = $text | replace "@PLURAL@" $spec.plural | replace "@LABEL@" $label }}
{{- $kind := $text | replace "@KIND@" $spec.kind | replace "@kind@" (lower $spec.kind) | fromJson }}
{{- $_ := set $kind.crd.spec.names "shortNames" (default list $spec.shortNames) }}
{{- if $label }}{{ $_ := set $kind "policy" $kind.policyWithLabel }}{{ end }}
{{- $kinds = append $kinds $kind }}
{{- end }}
{{- toJson (dict "kinds" $kinds) }}
{{- end }}
