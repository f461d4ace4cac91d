{{/* Short enough to take the suffix -peers. */}}
{{- define "cistern.name" -}}
{{- contains "cistern" .Release.Name | ternary .Release.Name (print .Release.Name "-cistern") | trunc 57 | trimSuffix "-" }}
{{- end }}

{{- define "cistern.selector" -}}
app.kubernetes.io/name: cistern
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cistern.labels" -}}
{{ include "cistern.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The pooler's settings, as variables. */}}
{{- define "cistern.settings" -}}
{{- $own := dict
  "listen_addr" "*" "listen_port" 6432 "metrics_listen" "*:9127"
  "drain_delay" .Values.drain.delay "drain_timeout" .Values.drain.timeout }}
{{- range $name, $_ := $own }}
  {{- if hasKey $.Values.settings $name }}{{ fail (print "settings." $name " is set by the chart") }}{{ end }}
{{- end }}
{{- $_ := set $own "peer_discovery" (printf "%s-peers.%s.svc" (include "cistern.name" .) .Release.Namespace) }}
{{- if .Values.configSecret }}
  {{- $_ := set $own "conffile" "/etc/cistern/cistern.ini" }}
{{- end }}
{{- if .Values.tlsSecret }}
  {{- $_ := set $own "client_tls_sslmode" "require" }}
  {{- $_ := set $own "client_tls_cert_file" "/etc/cistern-tls/tls.crt" }}
  {{- $_ := set $own "client_tls_key_file" "/etc/cistern-tls/tls.key" }}
{{- end }}
{{- if .Values.serverCaSecret }}
  {{- $_ := set $own "server_tls_sslmode" "verify-full" }}
  {{- $_ := set $own "server_tls_ca_file" "/etc/cistern-server-ca/ca.crt" }}
{{- end }}
{{- range $name, $value := mergeOverwrite $own .Values.settings }}
- name: CISTERN_{{ upper $name }}
  {{- /* toJson keeps a large number out of exponent form. Kubernetes reads $$ as $. */}}
  value: {{ kindIs "string" $value | ternary (toString $value) (toJson $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
