{{- with .Values.disruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "cistern.name" $ }}
  labels: {{- include "cistern.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  selector:
    matchLabels: {{- include "cistern.selector" $ | nindent 6 }}
{{- end }}
