{{- if include "stadion.hasProcessor" . }}
{{- $v := .Values.agones.allocator.processor }}{{ $account := .Values.agones.serviceaccount.processor }}
{{- $args := list (printf "--port=%d" (int $v.grpc.port)) | concat (include "stadion.forwardingArgs" . | fromJsonArray) }}
{{- range $name, $duration := pick $v.leaderElection "leaseDuration" "renewDeadline" "retryPeriod" }}
  {{- $args = append $args (printf "--%s=%s" (kebabcase $name) $duration) }}
{{- end }}
{{ include "stadion.workload" (dict "root" . "role" "processor" "values" $v "args" $args "ports" (dict "http" $v.http.port "grpc" $v.grpc.port) "probePort" $v.http.port) }}
{{ include "stadion.service" (dict "root" . "name" "agones-processor" "role" "processor" "values" (dict "clusterIP" "None") "ports" (list (dict "name" "http" "port" $v.http.port "targetPort" $v.http.port) (dict "name" "grpc" "port" $v.grpc.port "targetPort" $v.grpc.port))) }}
{{ include "stadion.serviceAccount" (dict "root" . "account" $account) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (include "stadion.rules.allocate" .)) }}
{{- $atHome := print (include "stadion.rules.lead" "agones-processor-lock") (include "stadion.rules.allocateAtHome" .) (include "stadion.rules.readSecrets" (list "stadion-processor-tls")) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" $atHome "namespace" .Release.Namespace) }}
{{- end }}
