{{- if include "perfward.wanted" (list . "ServiceMonitor" .Values.serviceMonitor) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "perfward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "perfward.labels" (list . (include "perfward.selected" (list . "serviceMonitorSelector" .Values.serviceMonitor) | fromYaml)) | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name  # the rules look for the job `perfward`
  selector:
    matchLabels: {{- include "perfward.selector" . | nindent 6 }}
  endpoints:
    {{- $endpoint := dict "port" "web" "scheme" (include "perfward.scheme" .) "honorLabels" true }}
    {{- with dig "web" "read_token_file" "" .Values.config }}
    {{- if hasPrefix "/etc/perfward/secrets/" . }}
    {{- $_ := set $endpoint "authorization" (dict "credentials" (dict "name" (base (dir .)) "key" (base .))) }}
    {{- end }}
    {{- end }}
    {{- range $key, $value := .Values.serviceMonitor.endpoint }}{{ $_ := set $endpoint $key $value }}{{ end }}
    {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
