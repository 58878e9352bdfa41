{{- /* Templates, so that upgrades update them, and kept, so that uninstalling deletes no game server. */}}
{{- if .Values.agones.crds.install }}
{{- $settings := .Values.gameservers }}
{{- range .Files.Get "files/crds.yaml" | splitList "---\n" | compact }}
  {{- $crd := fromJson . }}{{ $version := first $crd.spec.versions }}{{ $kind := $crd.spec.names.kind }}
  {{- $server := $version.schema.openAPIV3Schema }}
  {{- if has $kind (list "Fleet" "GameServerSet") }}{{ $server = $server.properties.spec.properties.template }}{{ end }}
  {{- if eq $crd.spec.group "agones.dev" }}
    {{- if $settings.podPreserveUnknownFields }}
      {{- $template := $server.properties.spec.properties.template }}
      {{- $_ := set $template "x-kubernetes-preserve-unknown-fields" true }}
      {{- $_ := set $template.properties "spec" (dict "type" "object" "x-kubernetes-preserve-unknown-fields" true) }}
    {{- end }}
    {{- range pick $server.properties "spec" "status" }}
      {{- $list := .properties.lists.additionalProperties.properties }}
      {{- $_ := set $list.capacity "maximum" $settings.lists.maxItems }}
      {{- $_ := set $list.capacity "default" (min 1000 $settings.lists.maxItems) }}
      {{- $_ := set (get $list "values") "maxItems" $settings.lists.maxItems }}
    {{- end }}
  {{- end }}
  {{- if eq $kind "GameServer" }}
    {{- $fields := list }}{{ range $settings.selectableFields }}{{ $fields = append $fields (dict "jsonPath" .) }}{{ end }}
    {{- $_ := set $version "selectableFields" $fields }}
  {{- end }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
{{ include "stadion.metadata" (dict "root" $ "name" $crd.metadata.name "namespace" false "labels" (dict "component" "crd") "annotations" (dict "helm.sh/resource-policy" "keep")) }}
spec: {{ toJson $crd.spec }}
{{- end }}
{{- end }}
