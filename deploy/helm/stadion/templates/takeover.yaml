{{- /* Applies only while `helm upgrade` replaces a release of Agones. Without a cluster, lookups find nothing. */}}
{{- $old := dict }}{{ if .Release.IsUpgrade }}{{ $old = lookup "apps/v1" "Deployment" .Release.Namespace "agones-controller" }}{{ end }}
{{- if dig "metadata" "labels" "chart" "" $old | hasPrefix "agones-" }}

{{- /* Helm deletes what the old release owned and this one omits, and matchmakers depend on these. */}}
{{- $secrets := list }}
{{- range list (include "stadion.webhookSecret" .) "allocator-tls" "allocator-tls-ca" "allocator-client-ca" }}
  {{- $secrets = append $secrets (list $.Release.Namespace .) }}
{{- end }}
{{- range (lookup "v1" "Namespace" "" "").items }}{{ $secrets = append $secrets (list .metadata.name "allocator-client.default") }}{{ end }}
{{- $commands := list }}
{{- range $secrets }}
  {{- $notes := lookup "v1" "Secret" (first .) (last .) | dig "metadata" "annotations" dict }}
  {{- if and (eq (get $notes "meta.helm.sh/release-name") $.Release.Name) (ne (get $notes "helm.sh/resource-policy") "keep") }}
    {{- $commands = append $commands (printf "  kubectl -n %s annotate secret %s helm.sh/resource-policy=keep" (first .) (last .)) }}
  {{- end }}
{{- end }}
{{- if $commands }}
  {{- fail (printf "this upgrade would delete Agones' certificates. Keep them first:\n%s" (join "\n" $commands)) }}
{{- end }}

{{- /* Agones' Pods serve until ours are ready, with rights that ours do not need. The next upgrade removes this. */}}
{{- if .Values.agones.rbacEnabled }}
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
