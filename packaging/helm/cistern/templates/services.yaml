apiVersion: v1
kind: Service
metadata:
  name: {{ include "cistern.name" . }}
  labels: {{- include "cistern.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "cistern.selector" . | nindent 4 }}
  ports:
    - {name: postgresql, port: {{ .Values.service.port }}, targetPort: postgresql}
---
# By this name the replicas find each other. One that is draining still has clients, and so is listed.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cistern.name" . }}-peers
  labels: {{- include "cistern.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "cistern.selector" . | nindent 4 }}
  ports:
    - {name: postgresql, port: 6432}
