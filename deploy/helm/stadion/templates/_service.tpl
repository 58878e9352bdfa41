{{/* Takes root, name, role and ports, and optionally values (the Service keys) and labels. */}}
{{- define "stadion.service" -}}
{{- $v := .values | default dict }}{{ $type := $v.serviceType | default "ClusterIP" }}
---
apiVersion: v1
kind: Service
{{ include "stadion.metadata" (dict "root" .root "name" .name "annotations" $v.annotations "labels" (.labels | default (include "stadion.roleLabel" .role | fromYaml))) }}
spec:
  type: {{ $type }}
  selector:
    {{- include "stadion.roleLabel" .role | nindent 4 }}
  ports:
    {{- range .ports }}
    - name: {{ .name | quote }}
      port: {{ int .port }}
      targetPort: {{ toJson .targetPort }}
      protocol: {{ .protocol | default "TCP" }}
      {{- with .appProtocol }}
      appProtocol: {{ quote . }}
      {{- end }}
      {{- if and .nodePort (ne $type "ClusterIP") }}
      nodePort: {{ int .nodePort }}
      {{- end }}
    {{- end }}
  {{- $fields := list "clusterIP" "ipFamilyPolicy" "ipFamilies" }}
  {{- if ne $type "ClusterIP" }}{{ $fields = append $fields "externalTrafficPolicy" }}{{ end }}
  {{- if eq $type "LoadBalancer" }}{{ $fields = concat $fields (list "loadBalancerIP" "loadBalancerSourceRanges") }}{{ end }}
  {{- range $field := $fields }}
  {{- with get $v $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}
