{{/* ServiceAccounts, roles and bindings, and the RBAC rules that several components share. */}}

{{/*
A component's ServiceAccount in the release's namespace, unless the values turn it off. Takes a dict:
  root     the root context
  account  the component's entry in agones.serviceaccount
*/}}
{{- define "stadion.serviceAccount" -}}
{{- if and .root.Values.agones.registerServiceAccounts .account.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "stadion.metadata" (dict
  "root" .root
  "name" .account.name
  "namespace" .root.Release.Namespace
  "labels" .account.labels
  "annotations" .account.annotations
) }}
{{- end }}
{{- end }}

{{/*
A role, and its binding to a component's ServiceAccount. Renders nothing if the values turn the role off, or if there
are no rules. Takes a dict:
  root         the root context
  account      the component's entry in agones.serviceaccount
  rules        a YAML list of RBAC rules, as text
  namespace    the namespace of a Role; left out for a ClusterRole
  roleSuffix   optional; added to the role's name
  bindingName  optional; the default is the role's name
*/}}
{{- define "stadion.roleAndBinding" -}}
{{- $rules := trim .rules }}
{{- if and .root.Values.agones.rbacEnabled .account.role.create $rules }}
{{- $roleName := print .account.role.name (.roleSuffix | default "") }}
{{- $roleKind := "ClusterRole" }}
{{- if .namespace }}
  {{- $roleKind = "Role" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $roleKind }}
{{ include "stadion.metadata" (dict
  "root" .root
  "name" $roleName
  "namespace" .namespace
  "annotations" .account.role.annotations
) }}
rules:
  {{- $rules | nindent 2 }}
{{ include "stadion.binding" (dict
  "root" .root
  "name" (.bindingName | default $roleName)
  "namespace" .namespace
  "roleKind" $roleKind
  "roleName" $roleName
  "accountName" .account.name
) }}
{{- end }}
{{- end }}

{{/*
A ClusterRole that is bound only namespace by namespace, and so grants nothing by itself. Takes a dict:
  root     the root context
  account  the entry in agones.serviceaccount of the component that it is for
  name     the role's name
  rules    a YAML list of RBAC rules, as text
*/}}
{{- define "stadion.unboundClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stadion.metadata" (dict "root" .root "name" .name "annotations" .account.role.annotations) }}
rules:
  {{- trim .rules | nindent 2 }}
{{- end }}

{{/*
The binding of a role to a ServiceAccount. Takes a dict:
  root              the root context
  name              the binding's name
  namespace         the namespace of a RoleBinding; left out for a ClusterRoleBinding
  roleKind          "Role" or "ClusterRole"
  roleName          the role's name
  accountName       the ServiceAccount's name
  accountNamespace  optional; the default is the release's namespace
*/}}
{{- define "stadion.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
{{- if .namespace }}
kind: RoleBinding
{{- else }}
kind: ClusterRoleBinding
{{- end }}
{{ include "stadion.metadata" (dict "root" .root "name" .name "namespace" .namespace) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .roleKind }}
  name: {{ quote .roleName }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .accountName }}
    namespace: {{ .accountNamespace | default .root.Release.Namespace | quote }}
{{- end }}

{{/* Cluster-wide rules for a component that writes allocations. Takes the root context. */}}
{{- define "stadion.rules.allocate" }}
- apiGroups: [agones.dev]
  resources: [gameservers]
  verbs: [get, list, watch, patch]
- apiGroups: [agones.dev]
  resources: [fleets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [multicluster.agones.dev]
  resources: [gameserverallocationpolicies]
  verbs: [list, watch]
{{- if eq (include "stadion.policySecrets.scope" .) "cluster" }}
  {{- include "stadion.rules.readPolicySecrets" . }}
{{- end }}
{{- end }}

{{/* Rules to read the Secrets that allocation policies name, which may be any. Takes no argument. */}}
{{- define "stadion.rules.readPolicySecrets" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}

{{/* Where policies' Secrets may be read: "cluster", "namespaces" or "nowhere". Takes the root context. */}}
{{- define "stadion.policySecrets.scope" -}}
  {{- $allocator := .Values.agones.allocator -}}
  {{- if and $allocator.policySecretNamespaces (not $allocator.limitPolicySecrets) -}}
    {{- fail "agones.allocator.policySecretNamespaces limits nothing without agones.allocator.limitPolicySecrets=true" -}}
  {{- end -}}

  {{- if not (dig "readPolicySecrets" true $allocator) -}}
    nowhere
  {{- else if $allocator.limitPolicySecrets -}}
    namespaces
  {{- else -}}
    cluster
  {{- end -}}
{{- end }}

{{/*
The accounts that get the right to read policies' Secrets namespace by namespace, as a JSON list of entries of
agones.serviceaccount. Takes the root context.
*/}}
{{- define "stadion.policySecrets.limitedAccounts" -}}
  {{- $agones := .Values.agones -}}
  {{- $components := list "extensions" -}}
  {{- if include "stadion.hasProcessor" . -}}
    {{- $components = list "processor" -}}
  {{- else if $agones.allocator.install -}}
    {{- $components = append $components "allocator" -}}
  {{- end -}}

  {{- $accounts := list -}}
  {{- if and $agones.rbacEnabled (eq (include "stadion.policySecrets.scope" .) "namespaces") -}}
    {{- range $component := $components -}}
      {{- $account := get $agones.serviceaccount $component -}}
      {{- if $account.role.create -}}
        {{- $accounts = append $accounts $account -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $accounts -}}
{{- end }}

{{/*
Rules in the release's namespace for a component that writes allocations. It uses Leases to reserve request ids and
to report unmet demand. Takes no argument.
*/}}
{{- define "stadion.rules.allocationLeases" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, create, patch, deletecollection]
{{- end }}

{{/*
Cluster-wide rules for a front end, which is the allocator or the extensions. A front end writes allocations itself
only if there is no processor. Takes the root context.
*/}}
{{- define "stadion.frontEnd.clusterRules" }}
  {{- if not (include "stadion.hasProcessor" .) }}
    {{- include "stadion.rules.allocate" . }}
  {{- end }}
{{- end }}

{{/* Rules in the release's namespace for a front end. Takes the root context. */}}
{{- define "stadion.frontEnd.namespaceRules" }}
  {{- if not (include "stadion.hasProcessor" .) }}
    {{- include "stadion.rules.allocationLeases" . }}
  {{- end }}
{{- end }}

{{/* Cluster-wide rules to detect GKE Autopilot by its webhooks, if cloudProduct is auto. Takes the root context. */}}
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

{{/* Rules to read and watch some Secrets. Takes a list of their names. */}}
{{- define "stadion.rules.readSecrets" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get, list, watch]
{{- end }}

{{/* Rules in the release's namespace to follow the one Secret that holds the tokens' hashes. Takes no argument. */}}
{{- define "stadion.rules.readTokens" }}
  {{- include "stadion.rules.readSecrets" (list "stadion-tokens") }}
{{- end }}

{{/* Rules to write some Secrets. RBAC cannot limit `create` by name. Takes a list of their names. */}}
{{- define "stadion.rules.writeSecrets" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get, patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}

{{/* Rules for leader election. Takes the name of the Lease. */}}
{{- define "stadion.rules.leaderElection" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ . }}]
  verbs: [get, list, watch, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
{{- end }}
