{{- /* For `helm upgrade` of a release that was Agones'. Without a cluster, lookups find nothing and this is empty. */}}
{{- if .Release.IsUpgrade }}
{{- $replacesAgones := lookup "apps/v1" "Deployment" .Release.Namespace "agones-controller" | dig "metadata" "labels" "chart" "" | hasPrefix "agones-" }}
{{- $places := list }}
{{- range list (include "stadion.webhookSecret" .) "allocator-tls" "allocator-tls-ca" "allocator-client-ca" }}
  {{- $places = append $places (list $.Release.Namespace .) }}
{{- end }}
{{- $namespaces := .Values.gameservers.namespaces }}
{{- if $replacesAgones }}{{ range (lookup "v1" "Namespace" "" "").items }}{{ $namespaces = append $namespaces .metadata.name }}{{ end }}{{ end }}
{{- range uniq $namespaces }}{{ $places = append $places (list . "allocator-client.default") }}{{ end }}

{{- $commands := list }}{{ $given := include "stadion.givenSecrets" . | fromJsonArray }}
{{- range $places }}
{{- $secret := lookup "v1" "Secret" (first .) (last .) }}{{ $notes := dig "metadata" "annotations" dict $secret }}
{{- if and (eq (get $notes "meta.helm.sh/release-name") $.Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if ne (get $notes "helm.sh/resource-policy") "keep" }}
  {{- $commands = append $commands (printf "  kubectl -n %s annotate secret %s helm.sh/resource-policy=keep" (first .) (last .)) }}
{{- else if not (has (last .) $given) }}
{{- /* Carried along as it is: Helm 3 cannot roll back onto a Secret that the current revision lacks. */}}
---
apiVersion: v1
kind: Secret
{{ include "stadion.metadata" (dict "root" $ "name" (last .) "namespace" (first .) "annotations" (dict "helm.sh/resource-policy" "keep")) }}
type: {{ quote $secret.type }}
data: {{ $secret.data | default dict | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Helm deletes what a release stops listing, and matchmakers depend on these. */}}
{{- if and $replacesAgones $commands }}
  {{- fail (printf "this upgrade would delete Agones' certificates. Keep them first:\n%s" (join "\n" $commands)) }}
{{- end }}

{{- /* Agones' Pods serve until ours are ready, with rights that ours do not need. The next upgrade removes this. */}}
{{- if and $replacesAgones .Values.agones.rbacEnabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stadion.metadata" (dict "root" . "name" "agones-handover" "namespace" false) }}
rules:
  - {apiGroups: [agones.dev], resources: [gameservers, gameserversets, fleets], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [agones.dev], resources: [gameserversets/status, fleets/status], verbs: [update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [agones-controller-lock], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- range $role := list "controller" "allocator" }}
{{ include "stadion.binding" (dict "root" $ "name" (print "agones-handover-" $role) "namespace" false "kind" "ClusterRole" "role" "agones-handover" "account" (get $.Values.agones.serviceaccount $role).name) }}
{{- end }}
{{- end }}
{{- end }}
