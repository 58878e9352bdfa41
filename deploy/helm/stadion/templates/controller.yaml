{{- define "stadion.rules.controller" }}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [stadion.dev], resources: [fleethistories], verbs: [get, create, patch]}
- {apiGroups: [agones.dev], resources: [gameservers, gameserversets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [agones.dev], resources: [fleets], verbs: [get, list, watch, patch]}
- {apiGroups: [agones.dev], resources: [fleets/status, gameserversets/status], verbs: [patch]}
- {apiGroups: [agones.dev], resources: [fleets/finalizers, gameserversets/finalizers, gameservers/finalizers], verbs: [update]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [list, watch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers/status], verbs: [patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [agones-mutation-webhook, zzz-agones-mutation-webhook], verbs: [patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [agones-validation-webhook], verbs: [patch]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1.allocation.agones.dev], verbs: [patch]}
{{- include "stadion.rules.detectPlatform" . }}
{{- end }}

{{- define "stadion.rules.controllerAtHome" }}
{{- include "stadion.rules.lead" "agones-controller-lock" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
{{- include "stadion.rules.readSecrets" (list (include "stadion.webhookSecret" .)) }}
{{- include "stadion.rules.writeSecrets" (list (include "stadion.webhookSecret" .) "allocator-tls" "allocator-tls-ca" "allocator-client-ca" "stadion-processor-tls" "stadion-allocator-authority" "stadion-processor-authority" "stadion-webhook-authority") }}
- {apiGroups: [""], resources: [services], resourceNames: [{{ quote .Values.agones.allocator.service.name }}], verbs: [get]}
{{- end }}

{{- define "stadion.controllerArgs" }}
{{- $agones := .Values.agones }}{{ $v := $agones.controller }}{{ $tls := include "stadion.webhookTls" . | fromJson }}
- --leader-election={{ $v.leaderElection }}
- --cloud-product={{ include "stadion.cloudProduct" . }}
- --max-list-items={{ int .Values.gameservers.lists.maxItems }}
- {{ printf "--controllers=%s" $v.controllers | quote }}
- --workers={{ int $v.numWorkers }}
- --creations-per-pass={{ int $v.maxGameServerCreationsPerBatch }}
- --removals-per-pass={{ int $v.maxGameServerDeletionsPerBatch }}
- --max-starting={{ int $v.maxPodPendingCount }}
{{- $ranges := merge (dict "default" (list .Values.gameservers.minPort .Values.gameservers.maxPort)) (.Values.gameservers.additionalPortRanges | default dict) }}
{{- range $name, $range := $ranges }}
  {{- if gt (first $range | int) (last $range | int) }}{{ fail (printf "gameservers: port range %s begins above its end" $name) }}{{ end }}
  {{- range $otherName, $other := $ranges }}
    {{- if and (lt $name $otherName) (le (first $range | int) (last $other | int)) (le (first $other | int) (last $range | int)) }}{{ fail (printf "gameservers: port ranges %s and %s overlap" $name $otherName) }}{{ end }}
  {{- end }}
- {{ printf "--port-range=%s=%d-%d" $name (first $range | int) (last $range | int) | quote }}
{{- end }}

{{- $sdk := $agones.image.sdk }}{{ $resources := dict "requests" dict "limits" dict }}
{{- range $resource := list "cpu" "memory" }}
  {{- range $side, $suffix := dict "requests" "Request" "limits" "Limit" }}
    {{- $amount := get $sdk (print $resource $suffix) }}
    {{- if and $amount (ne (toString $amount) "0") }}{{ $_ := set (get $resources $side) $resource $amount }}{{ end }}
  {{- end }}
{{- end }}
- {{ printf "--sidecar-image=%s" (include "stadion.image" .) | quote }}
- {{ dict "resources" $resources "imagePullPolicy" (empty $sdk.alwaysPull | ternary .Values.image.pullPolicy "Always") | toJson | printf "--sidecar-fields=%s" | quote }}
- --sidecar-write-interval={{ $agones.sdkServer.requestsRateLimit }}
- {{ printf "--sdk-service-account=%s" $agones.serviceaccount.sdk.name | quote }}
{{- range include "stadion.pullSecrets" . | fromJsonArray }}
- {{ printf "--sidecar-pull-secret=%s" . | quote }}
{{- end }}

- --webhook-secret={{ include "stadion.webhookSecret" . }}
{{- if and $tls.generate (not $tls.external) }}
- --issue-webhook
{{- end }}
{{- range list "mutating" "validating" "apiservice" }}
{{- if (get $tls .).inject }}
- --inject-ca={{ . }}
{{- end }}
{{- end }}
{{- if and $tls.mutating.inject (include "stadion.hasPodWebhook" .) }}
- --inject-ca=pods
{{- end }}
{{- if include "stadion.hasProcessor" . }}
- --issue-processor
{{- end }}
{{- with $agones.allocator }}
{{- if and .install .generateTLS (not .disableTLS) (not .disableSecretCreation) }}
- {{ printf "--issue-allocator=%s" .service.name | quote }}
{{- end }}
{{- end }}
{{- range include "stadion.clientNamespaces" . | fromJsonArray }}
- --issue-client={{ . }}
{{- end }}
{{- end }}

{{/* The namespaces that get a matchmaker's certificate, as a JSON list. */}}
{{- define "stadion.clientNamespaces" }}
{{- with .Values.agones.allocator }}
{{- and .install .generateClientTLS (not (or .disableTLS .disableMTLS .disableSecretCreation)) | ternary (uniq $.Values.gameservers.namespaces) (list) | toJson }}
{{- end }}
{{- end }}

{{- $v := .Values.agones.controller }}{{ $account := .Values.agones.serviceaccount.controller }}
{{- $isAlone := eq (include "stadion.replicas" $v) "1" }}
{{- $eviction := ternary (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" (toString $v.safeToEvict)) dict $isAlone }}
{{ include "stadion.workload" (dict "root" . "role" "controller" "values" $v "args" (include "stadion.controllerArgs" . | fromYamlArray) "ports" (dict "http" $v.http.port) "probePort" $v.http.port "annotations" $eviction) }}
{{ include "stadion.service" (dict "root" . "name" "agones-controller-metrics-service" "role" "controller" "ports" (list (dict "name" "metrics" "port" $v.http.port "targetPort" "http"))) }}
{{ include "stadion.serviceAccount" (dict "root" . "account" $account) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (include "stadion.rules.controller" .) "binding" (printf "%s-access" $account.role.name)) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (include "stadion.rules.controllerAtHome" .) "namespace" .Release.Namespace) }}
{{- range include "stadion.clientNamespaces" . | fromJsonArray }}
{{ include "stadion.grant" (dict "root" $ "account" $account "rules" (include "stadion.rules.writeSecrets" (list "allocator-client.default")) "namespace" . "suffix" "-client-certificate") }}
{{- end }}
{{- if .Values.agones.createPriorityClass }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "stadion.metadata" (dict "root" . "name" .Values.agones.priorityClassName "namespace" false) }}
value: 1000000
description: Stadion's own components, which game servers must not crowd out.
{{- end }}
