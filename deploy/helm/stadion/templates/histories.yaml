{{- /* A FleetHistory quotes logs, so it goes to the built-in roles that may read those, and to no one else. */}}
{{- if .Values.agones.rbacEnabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stadion.metadata" (dict "root" . "name" "stadion-history-reader" "namespace" false "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
  - {apiGroups: [stadion.dev], resources: [fleethistories], verbs: [get, list, watch]}
{{- end }}
