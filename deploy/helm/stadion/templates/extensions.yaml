{{- $agones := .Values.agones }}{{ $v := $agones.extensions }}{{ $account := $agones.serviceaccount.extensions }}
{{- $tls := include "stadion.webhookTls" . | fromJson }}{{ $secret := include "stadion.webhookSecret" . }}
{{- $args := list (printf "--port=%d" (int $v.webhooks.port)) (printf "--webhook-secret=%s" $secret) (printf "--workers=%d" (int $v.numWorkers)) (print "--cloud-product=" (include "stadion.cloudProduct" .)) | concat (include "stadion.frontEndArgs" . | fromJsonArray) }}
{{ include "stadion.workload" (dict "root" . "role" "extensions" "values" $v "args" $args "ports" (dict "http" $v.http.port "webhooks" $v.webhooks.port) "probePort" $v.http.port) }}
{{ include "stadion.service" (dict "root" . "name" "agones-controller-service" "role" "extensions" "ports" (list (dict "name" "webhooks" "port" 443 "targetPort" "webhooks") (dict "name" "web" "port" $v.http.port "targetPort" "http"))) }}
{{ include "stadion.service" (dict "root" . "name" "agones-extensions-metrics-service" "role" "extensions" "ports" (list (dict "name" "metrics" "port" $v.http.port "targetPort" "http"))) }}
{{ include "stadion.serviceAccount" (dict "root" . "account" $account) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (print (include "stadion.rules.frontEnd" .) (include "stadion.rules.detectPlatform" .))) }}
{{ include "stadion.grant" (dict "root" . "account" $account "rules" (print (include "stadion.rules.frontEndAtHome" .) (include "stadion.rules.readSecrets" (list $secret "stadion-processor-tls"))) "namespace" .Release.Namespace) }}
{{- if and $agones.rbacEnabled $account.role.create }}
{{ include "stadion.binding" (dict "root" . "name" (printf "%s-auth-reader" $account.role.name) "namespace" "kube-system" "kind" "Role" "role" "extension-apiserver-authentication-reader" "account" $account.name) }}
{{- end }}

{{- if not (or $tls.generate $tls.external) }}
---
apiVersion: v1
kind: Secret
{{ include "stadion.metadata" (dict "root" . "name" $secret) }}
type: Opaque
data:
  server.crt: {{ required "agones.extensions.tlsCert is required without generateTLS" $tls.cert | b64enc }}
  server.key: {{ required "agones.extensions.tlsKey is required without generateTLS" $tls.key | b64enc }}
{{- end }}

{{- /* None of these has a caBundle: the controller, or cert-manager, writes it at run time. */}}
{{- if $agones.registerApiService }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{ include "stadion.metadata" (dict "root" . "name" "v1.allocation.agones.dev" "namespace" false "labels" (dict "component" "controller") "annotations" $tls.apiservice.annotations) }}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {name: agones-controller-service, namespace: {{ quote .Release.Namespace }}, port: 443}
{{- end }}

{{- if $agones.registerWebhooks }}
{{- $mutating := dict "kind" "Mutating" "noun" "mutation" "path" "/mutate" "tls" $tls.mutating "created" (list "gameservers") "changed" (list "fleets") }}
{{- $validating := dict "kind" "Validating" "noun" "validation" "path" "/validate" "tls" $tls.validating "created" (list "gameservers") "changed" (list "gameserversets" "fleets") }}
{{- range list $mutating $validating }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}WebhookConfiguration
{{ include "stadion.metadata" (dict "root" $ "name" (printf "agones-%s-webhook" .noun) "namespace" false "labels" (dict "component" "controller") "annotations" .tls.annotations) }}
webhooks:
  - name: {{ .noun }}s.agones.dev
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      service: {name: agones-controller-service, namespace: {{ quote $.Release.Namespace }}, path: {{ .path }}, port: 443}
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: {{ toJson .created }}}
      {{- with .changed }}
      - {apiGroups: [agones.dev], apiVersions: [v1], scope: Namespaced, operations: [CREATE, UPDATE], resources: {{ toJson . }}}
      {{- end }}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], scope: Namespaced, operations: [CREATE, UPDATE], resources: [fleetautoscalers]}
{{- end }}
{{- end }}

{{- /* Webhooks run in the order of their names, and this must follow Autopilot's, which chooses the host ports. */}}
{{- if include "stadion.hasPodWebhook" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "stadion.metadata" (dict "root" . "name" "zzz-agones-mutation-webhook" "namespace" false "labels" (dict "component" "controller") "annotations" $tls.mutating.annotations) }}
webhooks:
  - name: mutations.agones.dev
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      service: {name: agones-controller-service, namespace: {{ quote .Release.Namespace }}, path: /mutate, port: 443}
    objectSelector:
      matchLabels: {agones.dev/port: autopilot-passthrough}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [pods]}
{{- end }}
