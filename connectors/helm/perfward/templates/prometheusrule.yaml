{{- if include "perfward.wanted" (list . "PrometheusRule" .Values.prometheusRule) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "perfward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "perfward.labels" (list . (include "perfward.selected" (list . "ruleSelector" .Values.prometheusRule) | fromYaml)) | nindent 4 }}
spec: {{- .Files.Get "files/rules.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
