{{- define "stadion.name" -}}
{{ .Values.nameOverride | default "agones" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Named as in an Agones release, so that its certificate is taken over. */}}
{{- define "stadion.webhookSecret" -}}
{{- $name := include "stadion.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{ .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}-cert
{{- end }}

{{- define "stadion.image" -}}
{{- with .Values.image -}}
{{- $repository := required "image.repository is required: build Stadion's image with `cargo xtask image`, push it, and name it here" .repository -}}
{{- if kindIs "float64" .tag }}{{ fail "image.tag must be in quotes: YAML reads 0123 and 1.10 as other numbers" }}{{ end -}}
{{- $version := ternary (printf "@%s" .digest) (printf ":%v" (.tag | default $.Chart.AppVersion)) (not (empty .digest)) -}}
{{ list .registry $repository | compact | join "/" }}{{ $version }}
{{- end -}}
{{- end }}

{{/* As a JSON list. Each may be given as a name or as {name: ...}. */}}
{{- define "stadion.pullSecrets" -}}
{{- $names := list -}}
{{- range .Values.image.pullSecrets }}{{ $names = append $names (kindIs "map" . | ternary . (dict "name" .)).name }}{{ end -}}
{{ toJson $names }}
{{- end }}

{{- define "stadion.releaseLabels" -}}
app: {{ include "stadion.name" . | quote }}
release: {{ .Release.Name | quote }}
heritage: {{ .Release.Service | quote }}
{{- end }}

{{- define "stadion.roleLabel" -}}
{{ eq . "allocator" | ternary "multicluster." "" }}agones.dev/role: {{ . }}
{{- end }}

{{/* Takes root and name, and optionally namespace (false for none), labels and annotations. */}}
{{- define "stadion.metadata" -}}
{{- $labels := include "stadion.releaseLabels" .root | fromYaml | merge (dict "chart" (printf "%s-%s" .root.Chart.Name .root.Chart.Version)) -}}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .root.Release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ merge $labels (.labels | default dict) | toJson }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
