{{- $metadata := dict "name" "toolfleet" "namespace" .Release.Namespace "labels" .Values.metrics.labels }}
{{- if .Values.metrics.podMonitor }}
{{- range $name, $labels := dict "toolfleet" (dict "toolfleet.dev/serving" "true") "toolfleet-operator" (dict "app.kubernetes.io/name" "toolfleet-operator") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ merge (dict "name" $name) $metadata | toJson }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {{ toJson $labels }}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_toolfleet_dev_server, __meta_kubernetes_pod_label_toolfleet_dev_agent]
          regex: (.*);(.*)
          replacement: ${1}${2}
          targetLabel: workload
{{- end }}
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (dict "name" "toolfleet-dashboard" "labels" (dict "grafana_dashboard" "1")) $metadata | toJson }}
data:
  toolfleet.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
