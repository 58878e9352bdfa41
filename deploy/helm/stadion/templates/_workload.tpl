{{/*
One component's Deployment and PodDisruptionBudget. Takes a dict:
  root            the root context
  component       the component's name, such as "controller"; it is also the subcommand that the container runs
  settings        the component's values, such as agones.controller
  args            the subcommand's flags, as a YAML list in text
  ports           the container's ports, as a dict from name to number; a port named "udp" is UDP
  probePort       the port that serves probes and metrics
  podAnnotations  optional; the user's annotations win over these

The other templates in this file are its parts, and take the same dict unless they say otherwise.
*/}}
{{- define "stadion.workload" }}
  {{- include "stadion.workload.deployment" . }}
  {{- include "stadion.workload.disruptionBudget" . }}
{{- end }}

{{- define "stadion.workload.deployment" }}
{{- $roleLabel := include "stadion.roleLabel" .component | fromYaml }}
{{- $selector := include "stadion.workload.selector" . | fromJson }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "stadion.metadata" (dict
  "root" .root
  "name" (print "agones-" .component)
  "namespace" .root.Release.Namespace
  "labels" (merge (dict "component" .component) $roleLabel)
) }}
spec:
  replicas: {{ include "stadion.replicas" .settings }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy: {{ .settings.updateStrategy | default (dict "type" "RollingUpdate") | toJson }}
  template:
    metadata:
      labels: {{ merge dict $selector (.settings.labels | default dict) | toJson }}
      {{- with include "stadion.workload.podAnnotations" . | fromJson }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "stadion.workload.podSpec" . | trim | nindent 6 }}
{{- end }}

{{- define "stadion.workload.disruptionBudget" }}
{{- $budget := .settings.pdb }}
{{- $isEnabled := and $budget (dig "enabled" true $budget) }}
{{- $replicas := include "stadion.replicas" .settings | int }}
{{- /* A budget for a single replica would block every drain of its node. */}}
{{- if and $isEnabled (gt $replicas 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "stadion.metadata" (dict
  "root" .root
  "name" (printf "agones-%s-pdb" .component)
  "namespace" .root.Release.Namespace
) }}
spec:
  {{- if $budget.maxUnavailable }}
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  {{- else }}
  minAvailable: {{ toJson $budget.minAvailable }}
  {{- end }}
  selector:
    matchLabels: {{ include "stadion.workload.selector" . }}
{{- end }}
{{- end }}

{{/*
The number of replicas. Takes a component's values, in which `replicaCount` overrides `replicas` if it is set.
`default` would not do, as it treats 0 as unset.
*/}}
{{- define "stadion.replicas" -}}
  {{- if kindIs "invalid" .replicaCount -}}
    {{- int .replicas -}}
  {{- else -}}
    {{- int .replicaCount -}}
  {{- end -}}
{{- end }}

{{/* The labels that select the component's Pods, as JSON. */}}
{{- define "stadion.workload.selector" -}}
  {{- $releaseLabels := include "stadion.releaseLabels" .root | fromYaml -}}
  {{- $roleLabel := include "stadion.roleLabel" .component | fromYaml -}}
  {{- merge $releaseLabels $roleLabel | toJson -}}
{{- end }}

{{/* The Pods' annotations, as JSON. The ping service has no metrics to scrape. */}}
{{- define "stadion.workload.podAnnotations" -}}
  {{- $annotations := merge dict (.settings.annotations | default dict) (.podAnnotations | default dict) -}}
  {{- $metrics := .root.Values.agones.metrics -}}
  {{- if and (ne .component "ping") $metrics.prometheusEnabled $metrics.prometheusServiceDiscovery -}}
    {{- $annotations = merge $annotations (dict
      "prometheus.io/scrape" "true"
      "prometheus.io/port" (.probePort | int | toString)
      "prometheus.io/path" "/metrics"
    ) -}}
  {{- end -}}
  {{- toJson $annotations -}}
{{- end }}

{{/* The Pods' spec, as YAML. */}}
{{- define "stadion.workload.podSpec" }}
{{- $agones := .root.Values.agones }}
{{- $account := get $agones.serviceaccount .component }}
serviceAccountName: {{ quote $account.name }}
{{- /*
Kubernetes copies serviceAccountName to this deprecated field. If the chart did not set it too, a rollback to Agones
would leave it behind.
*/}}
serviceAccount: {{ quote $account.name }}
automountServiceAccountToken: {{ ne .component "ping" }}
enableServiceLinks: false
restartPolicy: {{ .settings.restartPolicy }}
terminationGracePeriodSeconds: {{ include "stadion.workload.gracePeriod" . }}
affinity:
  {{- include "stadion.workload.affinity" . | trim | nindent 2 }}
{{- if .settings.hostNetwork }}
hostNetwork: true
{{- end }}
{{- if .settings.dnsPolicy }}
dnsPolicy: {{ toJson .settings.dnsPolicy }}
{{- else if .settings.hostNetwork }}
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
{{- if and $agones.createPriorityClass $agones.priorityClassName }}
priorityClassName: {{ toJson $agones.priorityClassName }}
{{- end }}
{{- with .settings.schedulerName }}
schedulerName: {{ toJson . }}
{{- end }}
{{- with .settings.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .settings.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .settings.topologySpreadConstraints }}
topologySpreadConstraints: {{ toJson . }}
{{- end }}
{{- with .settings.extraVolumes }}
volumes: {{ toJson . }}
{{- end }}
{{- with include "stadion.pullSecrets" .root | fromJsonArray }}
imagePullSecrets:
  {{- range $name := . }}
  - name: {{ quote $name }}
  {{- end }}
{{- end }}
containers:
  {{- include "stadion.workload.container" . | trim | nindent 2 }}
{{- end }}

{{/* The termination grace period in seconds. The default is three times what a readiness probe takes to fail. */}}
{{- define "stadion.workload.gracePeriod" -}}
  {{- $readiness := .settings.readiness -}}
  {{- if not (kindIs "invalid" .settings.terminationGracePeriodSeconds) -}}
    {{- int .settings.terminationGracePeriodSeconds -}}
  {{- else if $readiness -}}
    {{- mul 3 $readiness.periodSeconds $readiness.failureThreshold -}}
  {{- else -}}
    30
  {{- end -}}
{{- end }}

{{/* The Pods' affinity, as YAML: the user's own, or else one for the nodes labelled agones.dev/agones-system. */}}
{{- define "stadion.workload.affinity" }}
{{- $requireDedicatedNodes := .root.Values.agones.requireDedicatedNodes }}
{{- if and .settings.affinity $requireDedicatedNodes }}
  {{- fail (printf "the affinity of the %s cannot be combined with agones.requireDedicatedNodes" .component) }}
{{- end }}

{{- if .settings.affinity }}
{{ toJson .settings.affinity }}
{{- else if $requireDedicatedNodes }}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - key: agones.dev/agones-system
            operator: Exists
{{- else }}
nodeAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 1
      preference:
        matchExpressions:
          - key: agones.dev/agones-system
            operator: Exists
{{- end }}
{{- end }}

{{/* The one container, as an item of a YAML list. */}}
{{- define "stadion.workload.container" }}
{{- $liveEndpoint := dict "path" "/live" "port" .probePort }}
{{- $readyEndpoint := dict "path" "/ready" "port" .probePort }}
{{- if eq .component "ping" }}
  {{- $readyEndpoint = dict "path" "/live" "port" .probePort }}
{{- end }}
{{- $readiness := .settings.readiness | default .settings.healthCheck }}
- name: agones-{{ .component }}
  image: {{ include "stadion.image" .root | quote }}
  imagePullPolicy: {{ .root.Values.image.pullPolicy }}
  command: {{ .settings.command | default (list "/stadion") | toJson }}
  args:
    - {{ .component }}
    {{- .args | trim | nindent 4 }}
    {{- if .settings.readiness }}
    {{- /* The component drains for two thirds of the grace period, which leaves it a third to stop. */}}
    {{- $gracePeriod := include "stadion.workload.gracePeriod" . | int }}
    - --drain={{ div (mul 2 $gracePeriod) 3 }}s
    {{- end }}
    {{- if ne .component "ping" }}
    - --probe-port={{ int .probePort }}
    {{- end }}
  env:
    {{- include "stadion.workload.env" . | trim | nindent 4 }}
  ports:
    {{- range $name, $port := .ports }}
    - name: {{ quote $name }}
      containerPort: {{ int $port }}
      protocol: {{ eq $name "udp" | ternary "UDP" "TCP" }}
    {{- end }}
  livenessProbe: {{ merge (dict "httpGet" $liveEndpoint) .settings.healthCheck | toJson }}
  readinessProbe: {{ merge (dict "httpGet" $readyEndpoint) $readiness | toJson }}
  {{- with .settings.resources }}
  resources: {{ toJson . }}
  {{- end }}
  {{- with .settings.extraVolumeMounts }}
  volumeMounts: {{ toJson . }}
  {{- end }}
  securityContext: {{ include "stadion.workload.securityContext" . }}
{{- end }}

{{/*
The container's security context, as JSON. Helm removes a default that the user sets to null, so a missing field is
left to the platform. But `helm upgrade --reuse-values` from a chart without this value supplies none of its defaults,
so the fields that no platform assigns are repeated here, and all of them are if the value is missing.
*/}}
{{- define "stadion.workload.securityContext" -}}
  {{- $context := dict
    "runAsNonRoot" true
    "allowPrivilegeEscalation" false
    "readOnlyRootFilesystem" true
    "capabilities" (dict "drop" (list "ALL"))
  -}}
  {{- $given := .root.Values.agones.securityContext -}}
  {{- if not (kindIs "map" $given) -}}
    {{- $given = dict "runAsUser" 65532 "seccompProfile" (dict "type" "RuntimeDefault") -}}
  {{- end -}}
  {{- range $field, $value := $given -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $_ := set $context $field $value -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $context -}}
{{- end }}

{{/*
The container's environment, as a YAML list. A user's variable replaces the chart's variable of the same name, because
server-side apply refuses a name that comes twice.
*/}}
{{- define "stadion.workload.env" }}
{{- $userVariables := concat (.settings.env | default list) (.settings.extraEnvVars | default list) }}
{{- $userNames := list }}
{{- range $variable := $userVariables }}
  {{- $userNames = append $userNames $variable.name }}
{{- end }}

{{- $featureGates := .root.Values.agones.featureGates }}
{{- if and $featureGates (not (has "FEATURE_GATES" $userNames)) }}
- name: FEATURE_GATES
  value: {{ toJson $featureGates }}
{{- end }}
{{- if and .settings.logLevel (not (has "LOG_LEVEL" $userNames)) }}
- name: LOG_LEVEL
  value: {{ toJson .settings.logLevel }}
{{- end }}
{{- /* Without this, the memory allocator keeps much of what a burst of work has freed. */}}
{{- if not (has "MIMALLOC_PURGE_DELAY" $userNames) }}
- name: MIMALLOC_PURGE_DELAY
  value: "0"
{{- end }}
{{- if not (has "POD_NAME" $userNames) }}
- name: POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- end }}
{{- if not (has "POD_NAMESPACE" $userNames) }}
- name: POD_NAMESPACE
  valueFrom:
    fieldRef:
      fieldPath: metadata.namespace
{{- end }}
{{- range $variable := $userVariables }}
- {{ toJson $variable }}
{{- end }}
{{- end }}
