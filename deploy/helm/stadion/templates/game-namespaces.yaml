{{- $account := .Values.agones.serviceaccount.sdk }}{{ $hasRole := and .Values.agones.rbacEnabled $account.role.create }}
{{- if $hasRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stadion.metadata" (dict "root" . "name" $account.role.name "namespace" false "annotations" $account.role.annotations) }}
rules:
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}

{{- range $namespace := uniq .Values.gameservers.namespaces }}
{{ include "stadion.serviceAccount" (dict "root" $ "account" $account "namespace" $namespace "annotations" (get ($account.annotations | default dict) $namespace)) }}
{{- if $hasRole }}
{{ include "stadion.binding" (dict "root" $ "name" (printf "%s-access" $account.role.name) "namespace" $namespace "kind" "ClusterRole" "role" $account.role.name "account" $account.name "accountNamespace" $namespace) }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "stadion.metadata" (dict "root" $ "name" "agones-gameserver-safe-to-evict-false" "namespace" $namespace) }}
spec:
  maxUnavailable: 0%
  selector:
    matchLabels: {agones.dev/safe-to-evict: "false"}
{{- end }}
