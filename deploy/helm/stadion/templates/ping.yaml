{{- $v := .Values.agones.ping }}
{{- if $v.install }}
{{- $args := list (printf "--http-response=%v" $v.http.response) (printf "--udp-rate-limit=%d" (int $v.udp.rateLimit)) }}
{{ include "stadion.workload" (dict "root" . "role" "ping" "values" $v "args" $args "ports" (dict "http" 8080 "udp" 8080) "probePort" 8080) }}
{{ include "stadion.serviceAccount" (dict "root" . "account" .Values.agones.serviceaccount.ping) }}
{{- range $name, $protocol := dict "http" "TCP" "udp" "UDP" }}
{{- $service := get $v $name }}
{{- if $service.expose }}
{{- $port := dict "name" $name "protocol" $protocol "port" $service.port "nodePort" $service.nodePort "targetPort" 8080 }}
{{ include "stadion.service" (dict "root" $ "name" (printf "agones-ping-%s-service" $name) "role" "ping" "values" $service "ports" (list $port) "labels" (dict "component" "ping")) }}
{{- end }}
{{- end }}
{{- end }}
