{{- if eq (empty .Values.urlSecret) (empty .Values.configSecret) }}
  {{- fail "set either urlSecret or configSecret" }}
{{- end }}
{{- $secrets := dict "cistern" .Values.configSecret "cistern-tls" .Values.tlsSecret "cistern-server-ca" .Values.serverCaSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cistern.name" . }}
  labels: {{- include "cistern.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "cistern.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cistern.labels" . | nindent 8 }}
      {{- $scrape := .Values.monitoring.podMonitor | ternary dict (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9127") }}
      annotations: {{ mergeOverwrite $scrape .Values.podAnnotations | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drain.delay .Values.drain.timeout 5 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "cistern.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 998
        runAsGroup: 996
        fsGroup: 996
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cistern
          image: {{ printf "%s:%v" (required "set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          workingDir: {{ .Values.configSecret | empty | ternary "/tmp" "/etc/cistern" }}
          env:
            - name: CISTERN_IMITATE
              value: none
            {{- with .Values.urlSecret }}
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: DATABASE_URL}
            {{- end }}
            {{- include "cistern.settings" . | indent 12 }}
          ports:
            - {name: postgresql, containerPort: 6432}
            - {name: metrics, containerPort: 9127}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 6
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
