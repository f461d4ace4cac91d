{{- $labels := include "cistern.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cistern.name" . }}
  labels: {{ toJson $labels }}
spec:
  # The alert rules look for job="cistern".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "cistern.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "cistern.name" . }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
