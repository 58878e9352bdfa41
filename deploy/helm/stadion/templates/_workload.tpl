{{/*
One component's Deployment and disruption budget.
Takes root, role, values (the component's), args, ports (name: number) and probePort.
*/}}
{{- define "stadion.workload" -}}
{{- $root := .root }}{{ $agones := .root.Values.agones }}{{ $v := .values }}{{ $isPing := eq .role "ping" -}}
{{- $selector := merge (include "stadion.releaseLabels" $root | fromYaml) (include "stadion.roleLabel" .role | fromYaml) -}}
{{- $args := prepend .args .role -}}
{{- $grace := 30 -}}
{{- with $v.readiness }}{{ $grace = mul 3 .periodSeconds .failureThreshold }}{{ end -}}
{{- if not (kindIs "invalid" $v.terminationGracePeriodSeconds) }}{{ $grace = int $v.terminationGracePeriodSeconds }}{{ end -}}
{{- if $v.readiness }}{{ $args = append $args (printf "--drain=%ds" (div (mul 2 $grace) 3)) }}{{ end -}}
{{- if not $isPing }}{{ $args = append $args (printf "--probe-port=%d" (int .probePort)) }}{{ end -}}
{{- $annotations := merge dict ($v.annotations | default dict) (.annotations | default dict) -}}
{{- if and (not $isPing) $agones.metrics.prometheusEnabled $agones.metrics.prometheusServiceDiscovery -}}
  {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString (int .probePort)) "prometheus.io/path" "/metrics") -}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "stadion.metadata" (dict "root" $root "name" (printf "agones-%s" .role) "labels" (include "stadion.roleLabel" .role | fromYaml | merge (dict "component" .role))) }}
spec:
  replicas: {{ include "stadion.replicas" $v }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy: {{ $v.updateStrategy | default (dict "type" "RollingUpdate") | toJson }}
  template:
    metadata:
      labels: {{ merge dict $selector ($v.labels | default dict) | toJson }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ (get $agones.serviceaccount .role).name | quote }}
      {{- /* Kubernetes copies the name to this old field. Unless we own it, a rollback to Agones leaves it behind. */}}
      serviceAccount: {{ (get $agones.serviceaccount .role).name | quote }}
      automountServiceAccountToken: {{ not $isPing }}
      enableServiceLinks: false
      restartPolicy: {{ $v.restartPolicy }}
      terminationGracePeriodSeconds: {{ $grace }}
      affinity: {{ include "stadion.affinity" . }}
      {{- if $v.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- $dnsPolicy := $v.dnsPolicy | default ($v.hostNetwork | empty | ternary "" "ClusterFirstWithHostNet") }}
      {{- $priorityClass := $agones.createPriorityClass | ternary $agones.priorityClassName "" }}
      {{- range $field, $value := dict "dnsPolicy" $dnsPolicy "priorityClassName" $priorityClass "schedulerName" $v.schedulerName "nodeSelector" $v.nodeSelector "tolerations" $v.tolerations "topologySpreadConstraints" $v.topologySpreadConstraints "volumes" $v.extraVolumes }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with include "stadion.pullSecrets" $root | fromJsonArray }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: agones-{{ .role }}
          image: {{ include "stadion.image" $root | quote }}
          imagePullPolicy: {{ $root.Values.image.pullPolicy }}
          command: {{ $v.command | default (list "/stadion") | toJson }}
          args: {{ toJson $args }}
          env: {{ include "stadion.env" . }}
          ports:
            {{- range $name, $port := .ports }}
            - {name: {{ quote $name }}, containerPort: {{ int $port }}, protocol: {{ eq $name "udp" | ternary "UDP" "TCP" }}}
            {{- end }}
          livenessProbe: {{ merge (dict "httpGet" (dict "path" "/live" "port" .probePort)) $v.healthCheck | toJson }}
          readinessProbe: {{ merge (dict "httpGet" (dict "path" ($isPing | ternary "/live" "/ready") "port" .probePort)) ($v.readiness | default $v.healthCheck) | toJson }}
          {{- with $v.resources }}
          resources: {{ toJson . }}
          {{- end }}
          {{- with $v.extraVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
{{- /* A budget for a lone replica would block every drain of its node. */}}
{{- if and $v.pdb (dig "enabled" true ($v.pdb | default dict)) (gt (include "stadion.replicas" $v | int) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "stadion.metadata" (dict "root" $root "name" (printf "agones-%s-pdb" .role)) }}
spec:
  {{- if not $v.pdb.maxUnavailable }}
  minAvailable: {{ toJson $v.pdb.minAvailable }}
  {{- else }}
  maxUnavailable: {{ toJson $v.pdb.maxUnavailable }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}

{{- define "stadion.replicas" -}}
{{ kindIs "invalid" .replicaCount | ternary .replicas .replicaCount | int }}
{{- end }}

{{- define "stadion.affinity" -}}
{{- $term := dict "matchExpressions" (list (dict "key" "agones.dev/agones-system" "operator" "Exists")) -}}
{{- if and .values.affinity .root.Values.agones.requireDedicatedNodes -}}
  {{- fail (printf "the %s has an affinity of its own, which agones.requireDedicatedNodes excludes" .role) -}}
{{- else if .values.affinity -}}
  {{ toJson .values.affinity }}
{{- else if .root.Values.agones.requireDedicatedNodes -}}
  {{ dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" (list $term))) | toJson }}
{{- else -}}
  {{ dict "nodeAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 1 "preference" $term))) | toJson }}
{{- end -}}
{{- end }}

{{/* The user's variables replace ours of the same name: server-side apply refuses a name that comes twice. */}}
{{- define "stadion.env" -}}
{{- $own := concat (.values.env | default list) (.values.extraEnvVars | default list) -}}
{{- $taken := dict }}{{ range $own }}{{ $_ := set $taken .name true }}{{ end -}}
{{- $field := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" -}}
{{- $env := list -}}
{{- range $name, $value := merge (dict "FEATURE_GATES" .root.Values.agones.featureGates "LOG_LEVEL" .values.logLevel) $field -}}
  {{- if and $value (not (hasKey $taken $name)) -}}
    {{- $source := hasKey $field $name | ternary (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" $value))) (dict "value" $value) -}}
    {{- $env = append $env (set $source "name" $name) -}}
  {{- end -}}
{{- end -}}
{{ concat $env $own | toJson }}
{{- end }}
