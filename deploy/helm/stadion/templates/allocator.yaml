{{- $v := .Values.agones.allocator }}{{ $account := .Values.agones.serviceaccount.allocator }}
{{- if $v.install }}
{{- $http := $v.service.http }}{{ $grpc := $v.service.grpc }}
{{- if not (or $http.enabled $grpc.enabled) }}{{ fail "agones.allocator.service: enable http or grpc, or set agones.allocator.install=false" }}{{ end }}
{{- /* On one Service port, the two share the HTTP listener. */}}
{{- $isShared := and $http.enabled $grpc.enabled (eq (int $http.port) (int $grpc.port)) }}
{{- $grpcPort := ternary $http.targetPort $grpc.targetPort $isShared }}
{{- $args := include "stadion.frontEndArgs" . | fromJsonArray }}
{{- $args = append $args (printf "--http-port=%d" (ternary $http.targetPort 0 $http.enabled | int)) }}
{{- $args = append $args (printf "--grpc-port=%d" (ternary $grpcPort 0 $grpc.enabled | int)) }}
{{- $args = append $args (printf "--unallocated-status-code=%d" ($http.unallocatedStatusCode | default 429 | int)) }}
{{- if $v.disableTLS }}{{ $args = append $args "--disable-tls" }}{{ end }}
{{- if $v.disableMTLS }}{{ $args = append $args "--disable-mtls" }}{{ end }}

{{- $servicePorts := list }}{{ $podPorts := dict "http" 8080 }}
{{- range $name, $listener := dict "https" $http "rpc" (ternary dict $grpc $isShared) }}
  {{- if $listener.enabled }}
    {{- $servicePorts = append $servicePorts (merge (dict "name" $listener.portName) $listener) }}
    {{- if not (has $listener.targetPort (values $podPorts)) }}{{ $_ := set $podPorts $name $listener.targetPort }}{{ end }}
  {{- end }}
{{- end }}
{{ include "stadion.workload" (dict "root" . "role" "allocator" "values" $v "args" $args "ports" $podPorts "probePort" 8080) }}
{{ include "stadion.service" (dict "root" . "name" $v.service.name "role" "allocator" "values" $v.service "ports" $servicePorts "labels" (dict "component" "allocator")) }}
{{- with $v.serviceMetrics }}
{{- if .http.enabled }}
{{ include "stadion.service" (dict "root" $ "name" .name "role" "allocator" "values" . "ports" (list (dict "name" .http.portName "port" .http.port "targetPort" 8080))) }}
{{- end }}
{{- end }}
{{ include "stadion.serviceAccount" (dict "root" . "account" $account) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (include "stadion.rules.frontEnd" .)) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (print (include "stadion.rules.frontEndAtHome" .) (include "stadion.rules.readSecrets" (list "allocator-tls" "allocator-client-ca" "stadion-processor-tls"))) "namespace" .Release.Namespace) }}

{{- if not (or $v.disableSecretCreation $v.disableTLS) }}
{{- if and (not $v.generateTLS) $v.tlsCert }}
---
apiVersion: v1
kind: Secret
{{ include "stadion.metadata" (dict "root" . "name" "allocator-tls") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $v.tlsCert }}
  tls.key: {{ required "agones.allocator.tlsKey is required with tlsCert" $v.tlsKey | b64enc }}
---
apiVersion: v1
kind: Secret
{{ include "stadion.metadata" (dict "root" . "name" "allocator-tls-ca") }}
data:
  tls-ca.crt: {{ b64enc $v.tlsCert }}
{{- end }}
{{- with $v.clientCAs }}
---
apiVersion: v1
kind: Secret
{{ include "stadion.metadata" (dict "root" $ "name" "allocator-client-ca") }}
data:
  {{- range $file, $pem := . }}
  {{ quote $file }}: {{ b64enc $pem }}
  {{- end }}
  {{- /* Agones listed these two, so leaving them out would make Helm remove them and lock matchmakers out. */}}
  {{- $live := lookup "v1" "Secret" $.Release.Namespace "allocator-client-ca" | dig "data" dict }}
  {{- range $file, $pem := pick $live "allocator-client.default.crt" "client-ca.crt" }}
  {{- if not (hasKey $v.clientCAs $file) }}
  {{ quote $file }}: {{ $pem }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
