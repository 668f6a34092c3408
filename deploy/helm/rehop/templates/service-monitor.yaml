{{- if and .Values.serve.enabled (eq .Values.serve.scrape "serviceMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "rehop.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rehop.labels" . | nindent 4 }}
    {{- with .Values.serve.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "rehop.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serve.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ quote .Values.serve.tokenSecret }}, key: counts-token}
{{- end }}
