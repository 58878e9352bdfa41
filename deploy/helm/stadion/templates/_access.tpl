{{/* Takes root, account (its values), and optionally namespace and annotations. */}}
{{- define "stadion.serviceAccount" -}}
{{- if and .root.Values.agones.registerServiceAccounts .account.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "stadion.metadata" (dict "root" .root "name" .account.name "namespace" (.namespace | default .root.Release.Namespace) "labels" .account.labels "annotations" (hasKey . "annotations" | ternary .annotations .account.annotations)) }}
{{- end }}
{{- end }}

{{/*
A role and its binding. Takes root, account and rules (YAML), and optionally namespace (without it, the role is
cluster-wide), suffix (for the role's name) and binding (the binding's name).
*/}}
{{- define "stadion.grant" -}}
{{- if and .root.Values.agones.rbacEnabled .account.role.create (trim .rules) }}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}{{ $name := printf "%s%s" .account.role.name (.suffix | default "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "stadion.metadata" (dict "root" .root "name" $name "namespace" .namespace "annotations" .account.role.annotations) }}
rules: {{ fromYamlArray .rules | toJson }}
{{ include "stadion.binding" (dict "root" .root "name" (.binding | default $name) "namespace" .namespace "kind" $kind "role" $name "account" .account.name) }}
{{- end }}
{{- end }}

{{/* Takes root, name, namespace, kind, role and account, and optionally accountNamespace. */}}
{{- define "stadion.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .namespace | empty | ternary "ClusterRoleBinding" "RoleBinding" }}
{{ include "stadion.metadata" (dict "root" .root "name" .name "namespace" .namespace) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ .accountNamespace | default .root.Release.Namespace | quote }}}
{{- end }}

{{- define "stadion.rules.allocate" }}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [multicluster.agones.dev], resources: [gameserverallocationpolicies], verbs: [list, watch]}
{{- if dig "readPolicySecrets" true .Values.agones.allocator }}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}
{{- end }}

{{/* In the release's namespace: the Leases that claim request ids and report unmet demand. */}}
{{- define "stadion.rules.allocateAtHome" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, deletecollection]}
{{- end }}

{{- define "stadion.rules.frontEndAtHome" }}
{{- if not (include "stadion.hasProcessor" .) }}{{ include "stadion.rules.allocateAtHome" . }}{{ end }}
{{- end }}

{{- define "stadion.rules.detectPlatform" }}
{{- if eq (include "stadion.cloudProduct" .) "auto" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames:
    - workload-defaulter.config.common-webhooks.networking.gke.io
    - sasecret-redacter.config.common-webhooks.networking.gke.io
  verbs: [get]
{{- end }}
{{- end }}

{{/* A front end may touch game servers only when it has no processor to ask. */}}
{{- define "stadion.rules.frontEnd" }}
{{- if not (include "stadion.hasProcessor" .) }}{{ include "stadion.rules.allocate" . }}{{ end }}
{{- end }}

{{/* Takes a list of names. */}}
{{- define "stadion.rules.readSecrets" }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, list, watch]}
{{- end }}

{{/* Takes a list of names. Creation cannot be limited by name. */}}
{{- define "stadion.rules.writeSecrets" }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}

{{/* Takes the Lease's name. */}}
{{- define "stadion.rules.lead" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [get, list, watch, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
{{- end }}
