{{- $monitor := .Values.agones.metrics.serviceMonitor }}{{ $allocator := .Values.agones.allocator }}
{{- if and .Values.agones.metrics.prometheusEnabled $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "stadion.metadata" (dict "root" . "name" "agones-controller-monitor" "labels" $monitor.additionalLabels) }}
spec:
  selector:
    matchExpressions:
      - {key: agones.dev/role, operator: In, values: [controller, extensions, processor]}
  endpoints:
    {{- range list "metrics" "http" }}
    - {port: {{ . }}, path: /metrics, interval: {{ quote $monitor.interval }}}
    {{- end }}
{{- if and $allocator.install $allocator.serviceMetrics.http.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "stadion.metadata" (dict "root" . "name" "agones-allocator-monitor" "labels" $monitor.additionalLabels) }}
spec:
  selector:
    matchLabels: {multicluster.agones.dev/role: allocator}
  endpoints:
    - {port: {{ quote $allocator.serviceMetrics.http.portName }}, path: /metrics, interval: {{ quote $monitor.interval }}}
{{- end }}
{{- end }}
