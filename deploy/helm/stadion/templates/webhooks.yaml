{{- /*
The objects that point the Kubernetes API server at the extensions: the APIService and the webhook configurations.
None of them has a caBundle here, because the controller or cert-manager writes it at run time.
*/}}

{{- /*
The fields that all the webhooks share, as YAML. Takes a dict:
  root  the root context
  path  the URL path that the API server calls
*/}}
{{- define "stadion.webhookFields" -}}
admissionReviewVersions: [v1]
failurePolicy: Fail
sideEffects: None
clientConfig:
  service:
    name: agones-controller-service
    namespace: {{ quote .root.Release.Namespace }}
    path: {{ .path }}
    port: 443
{{- end }}

{{- /*
Spares the API server two calls for each server of a set. The controller gives those their defaults and validates them
itself, which the finalizer shows. A controller of an earlier release does not add it. Takes the root context.
*/}}
{{- define "stadion.webhookConditions" -}}
{{- $controller := printf "system:serviceaccount:%s:%s" .Release.Namespace .Values.agones.serviceaccount.controller.name -}}
matchConditions:
  - name: not-admitted-by-the-controller
    expression: >-
      !(request.userInfo.username == {{ toJson $controller }} && request.resource.resource == 'gameservers'
      && has(object.metadata.finalizers) && 'agones.dev/controller' in object.metadata.finalizers)
{{- end }}

{{- $tls := include "stadion.webhookTls" . | fromJson }}
{{- $labels := dict "component" "controller" }}

{{- if .Values.agones.registerApiService }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{ include "stadion.metadata" (dict
  "root" .
  "name" "v1.allocation.agones.dev"
  "labels" $labels
  "annotations" $tls.apiservice.annotations
) }}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: agones-controller-service
    namespace: {{ quote .Release.Namespace }}
    port: 443
{{- end }}

{{- if .Values.agones.registerWebhooks }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "stadion.metadata" (dict
  "root" .
  "name" "agones-mutation-webhook"
  "labels" $labels
  "annotations" $tls.mutating.annotations
) }}
webhooks:
  - name: mutations.agones.dev
    {{- include "stadion.webhookFields" (dict "root" . "path" "/mutate") | nindent 4 }}
    {{- include "stadion.webhookConditions" . | nindent 4 }}
    rules:
      - apiGroups: [agones.dev]
        apiVersions: [v1]
        resources: [gameservers]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [agones.dev]
        apiVersions: [v1]
        resources: [fleets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [autoscaling.agones.dev]
        apiVersions: [v1]
        resources: [fleetautoscalers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "stadion.metadata" (dict
  "root" .
  "name" "agones-validation-webhook"
  "labels" $labels
  "annotations" $tls.validating.annotations
) }}
webhooks:
  - name: validations.agones.dev
    {{- include "stadion.webhookFields" (dict "root" . "path" "/validate") | nindent 4 }}
    {{- include "stadion.webhookConditions" . | nindent 4 }}
    rules:
      - apiGroups: [agones.dev]
        apiVersions: [v1]
        resources: [gameservers]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [agones.dev]
        apiVersions: [v1]
        resources: [gameserversets, fleets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [autoscaling.agones.dev]
        apiVersions: [v1]
        resources: [fleetautoscalers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
{{- end }}

{{- /*
The webhook on Pods must run after GKE Autopilot's, which chooses the host ports. Webhooks run in the order of their
configurations' names, hence the "zzz".
*/}}
{{- if include "stadion.hasPodWebhook" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "stadion.metadata" (dict
  "root" .
  "name" "zzz-agones-mutation-webhook"
  "labels" $labels
  "annotations" $tls.mutating.annotations
) }}
webhooks:
  - name: mutations.agones.dev
    {{- include "stadion.webhookFields" (dict "root" . "path" "/mutate") | nindent 4 }}
    objectSelector:
      matchLabels:
        agones.dev/port: autopilot-passthrough
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
{{- end }}
