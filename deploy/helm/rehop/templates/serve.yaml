{{- if .Values.serve.enabled }}
{{- $serve := .Values.serve }}
{{- $name := include "rehop.name" . }}
{{- $args := list "serve" "--listen" "0.0.0.0:9470" "--token-file" "/tokens/token" "--counts-token-file" "/tokens/counts-token" }}
{{- if .Values.topology }}
{{- $args = concat $args (list "--file" "/topology") }}
{{- end }}
{{- $host := printf "%s.%s" $name .Release.Namespace }}
{{- range concat (list $name $host (printf "%s.svc" $host) (printf "%s.svc.cluster.local" $host)) $serve.hosts }}
{{- $args = concat $args (list "--allow-host" .) }}
{{- end }}
{{- $args = concat $args (ternary (list "--allow-writes") list $serve.allowWrites) $serve.args }}
{{- if and (has "--allow-writes" $args) (not $serve.claim) }}
{{- fail "writes need serve.claim: without a volume, the archive of discarded messages would go with the pod" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rehop.labels" . | nindent 4 }}
spec:
  # Two at once would send each alert twice, and compete for the claim.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "rehop.selector" . | nindent 6 }}
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels:
        {{- include "rehop.labels" . | nindent 8 }}
        app.kubernetes.io/component: serve
      annotations:
        {{- include "rehop.checksum" . | nindent 8 }}
        {{- if eq $serve.scrape "annotations" }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9470"
        prometheus.io/path: /metrics
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "rehop.pod" . | nindent 6 }}
      containers:
        - name: serve
          ports:
            - {name: http, containerPort: 9470}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          {{- include "rehop.container" (dict "rehop" . "secret" $serve.secret "args" $args "resources" $serve.resources) | nindent 10 }}
            - {name: tokens, mountPath: /tokens, readOnly: true}
      volumes:
        {{- include "rehop.volumes" (dict "rehop" . "claim" $serve.claim) | nindent 8 }}
        - name: tokens
          secret: {secretName: {{ quote $serve.tokenSecret }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rehop.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "rehop.selector" . | nindent 4 }}
    app.kubernetes.io/component: serve
  ports:
    - {name: http, port: 9470, targetPort: http}
{{- end }}
