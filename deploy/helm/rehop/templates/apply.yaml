{{- if and .Values.apply.enabled .Values.topology }}
{{- $name := printf "%s-apply" (include "rehop.name" .) }}
# A hook runs while the release's own ConfigMap is missing or out of date, so it brings its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rehop.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-2"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "rehop.files" . | trim | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rehop.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    # The Job stays for a day, since its log has the plan.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  # `apply` is safe to repeat, so another try covers a broker that was restarting.
  backoffLimit: 2
  activeDeadlineSeconds: {{ int .Values.apply.deadlineSeconds }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- include "rehop.labels" . | nindent 8 }}
        app.kubernetes.io/component: apply
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "rehop.pod" . | nindent 6 }}
      containers:
        - name: apply
          {{- $args := concat (list "apply" "/topology") .Values.apply.args }}
          {{- include "rehop.container" (dict "rehop" . "secret" .Values.apply.secret "args" $args "resources" .Values.apply.resources) | nindent 10 }}
      volumes:
        {{- include "rehop.volumes" (dict "rehop" . "configMap" $name) | nindent 8 }}
{{- end }}
