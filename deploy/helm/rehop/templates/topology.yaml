{{- if .Values.topology }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rehop.name" . }}-topology
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rehop.labels" . | nindent 4 }}
data:
  {{- include "rehop.files" . | trim | nindent 2 }}
{{- end }}
