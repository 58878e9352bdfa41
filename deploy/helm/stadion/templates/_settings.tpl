{{/* "true" unless the gate ProcessorAllocator is off. Fails on a gate that does not exist. */}}
{{- define "stadion.hasProcessor" -}}
{{- $known := list "AutopilotPassthroughPort" "CountsAndLists" "DisableResyncOnSDKServer" "Example" "FleetAutoscaleRequestMetaData" "GKEAutopilotExtendedDurationPods" "PlayerAllocationFilter" "PlayerTracking" "PortPolicyNone" "PortRanges" "ProcessorAllocator" "RollingUpdateFix" "ScheduledAutoscaler" "SidecarContainers" "WasmAutoscaler" -}}
{{- $on := true -}}
{{- range .Values.agones.featureGates | default "" | splitList "&" | compact -}}
  {{- $gate := splitn "=" 2 . -}}
  {{- if not (has $gate._0 $known) }}{{ fail (printf "agones.featureGates: %q is not one of %s" $gate._0 (join ", " $known)) }}{{ end -}}
  {{- if not (regexMatch "^([01tTfF]|[tT]rue|TRUE|[fF]alse|FALSE)$" ($gate._1 | default "")) }}{{ fail (printf "agones.featureGates: %s must be true or false" $gate._0) }}{{ end -}}
  {{- if eq $gate._0 "ProcessorAllocator" }}{{ $on = regexMatch "^[1tT]" $gate._1 }}{{ end -}}
{{- end -}}
{{ ternary "true" "" $on }}
{{- end }}

{{/* The flags that send a front end to the processors, or let it do their work, as a JSON list. */}}
{{- define "stadion.frontEndArgs" -}}
{{- $flag := printf "--processor=agones-processor.%s.svc:%d" .Release.Namespace (int .Values.agones.allocator.processor.grpc.port) -}}
{{ include "stadion.hasProcessor" . | empty | ternary (include "stadion.forwardingArgs" . | fromJsonArray) (list $flag) | toJson }}
{{- end }}

{{/* The flags of whoever calls other clusters, as a JSON list. */}}
{{- define "stadion.forwardingArgs" -}}
{{- with .Values.agones.allocator -}}
{{ list (print "--remote-allocation-timeout=" (.remoteAllocationTimeout | default "10s")) (print "--total-remote-allocation-timeout=" (.totalRemoteAllocationTimeout | default "30s")) | toJson }}
{{- end }}
{{- end }}

{{/* Templates repeat some defaults, as `helm upgrade --reuse-values` leaves out those of a newer chart. */}}
{{- define "stadion.cloudProduct" }}{{ .Values.agones.cloudProduct | default "auto" }}{{ end }}

{{/* "true" where the cluster may be GKE Autopilot, whose Passthrough ports need a webhook on Pods. */}}
{{- define "stadion.hasPodWebhook" -}}
{{ and .Values.agones.registerWebhooks (ne (include "stadion.cloudProduct" .) "generic") | ternary "true" "" }}
{{- end }}

{{/* The webhooks' certificate settings, as JSON. Agones takes them under two keys, so either may depart from the default. */}}
{{- define "stadion.webhookTls" -}}
{{- $a := .Values.agones.controller }}{{ $b := .Values.agones.extensions -}}
{{- $tls := dict "generate" (and $a.generateTLS $b.generateTLS) "external" (or $a.disableSecret $b.disableSecret) "cert" ($b.tlsCert | default $a.tlsCert) "key" ($b.tlsKey | default $a.tlsKey) -}}
{{- range $target, $key := dict "mutating" "mutatingWebhook" "validating" "validatingWebhook" "apiservice" "allocationApiService" -}}
  {{- $first := get $a $key | default dict }}{{ $second := get $b $key | default dict -}}
  {{- $annotations := merge dict ($second.annotations | default dict) ($first.annotations | default dict) -}}
  {{- $registered := eq $target "apiservice" | ternary $.Values.agones.registerApiService $.Values.agones.registerWebhooks -}}
  {{- $inject := and $registered (not (or $first.disableCaBundle $second.disableCaBundle)) -}}
  {{- $_ := set $tls $target (dict "annotations" $annotations "inject" $inject) -}}
{{- end -}}
{{ toJson $tls }}
{{- end }}

{{/* The paths under .given that .known lacks, one a line. An empty map in .known takes any keys. */}}
{{- define "stadion.unusedValues" -}}
{{- range $key, $value := .given -}}
  {{- if not (hasKey $.known $key) }}
  {{ $.path }}{{ $key }}
  {{- else if and (kindIs "map" $value) (get $.known $key) -}}
    {{- include "stadion.unusedValues" (dict "given" $value "known" (get $.known $key) "path" (printf "%s%s." $.path $key)) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* The certificate Secrets that the chart makes from values, as a JSON list. */}}
{{- define "stadion.givenSecrets" -}}
{{- $names := list }}{{ $tls := include "stadion.webhookTls" . | fromJson }}{{ $v := .Values.agones.allocator -}}
{{- if not (or $tls.generate $tls.external) }}{{ $names = append $names (include "stadion.webhookSecret" .) }}{{ end -}}
{{- if and $v.install (not (or $v.disableSecretCreation $v.disableTLS)) -}}
  {{- if and (not $v.generateTLS) $v.tlsCert }}{{ $names = concat $names (list "allocator-tls" "allocator-tls-ca") }}{{ end -}}
  {{- if $v.clientCAs }}{{ $names = append $names "allocator-client-ca" }}{{ end -}}
{{- end -}}
{{ toJson $names }}
{{- end }}
