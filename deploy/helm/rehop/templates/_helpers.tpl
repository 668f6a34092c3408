{{/* Short enough for the longest suffix, and for a Job's name as a label. */}}
{{- define "rehop.name" -}}
{{- $name := ternary .Release.Name (printf "%s-rehop" .Release.Name) (contains "rehop" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "rehop.selector" -}}
app.kubernetes.io/name: rehop
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rehop.labels" -}}
{{ include "rehop.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The data of a ConfigMap. JSON keeps every byte, whatever the files' indentation. */}}
{{- define "rehop.files" -}}
{{- range $name, $text := .Values.topology }}
{{ printf "%s.yaml" $name | quote }}: {{ toJson $text }}
{{- end }}
{{- end -}}

{{/* A pod annotation that restarts the pod when the topology changes: rehop reads it once. */}}
{{- define "rehop.checksum" -}}
checksum/rehop-topology: {{ include "rehop.files" . | sha256sum | quote }}
{{- end -}}

{{/* What the pods of `apply` and `serve` share. */}}
{{- define "rehop.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  fsGroup: 65532
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{/*
What every rehop container has. It takes `rehop`, the chart's context, and `secret`, `args` and
`resources`. It ends with the volume mounts, so that more can follow.
*/}}
{{- define "rehop.container" -}}
{{- $values := .rehop.Values -}}
{{- $repository := required "set image.repository to an image built from rehop's Dockerfile" $values.image.repository -}}
{{- range .args }}
{{- if regexMatch "^--(url|management-url|webhook)(=|$)|://[^/]*@" (toString .) }}
{{- fail "an address may hold a password, so put it in the Secret and not in the arguments" }}
{{- end }}
{{- end -}}
image: {{ printf "%s:%s" $repository ($values.image.tag | default .rehop.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args: {{ toStrings .args | toJson }}
envFrom:
  - secretRef: {name: {{ quote .secret }}}
env:
  - {name: XDG_STATE_HOME, value: /state}
  - {name: TMPDIR, value: /scratch}
  {{- if $values.tls.secret }}
  - {name: REHOP_TLS_CA, value: /tls/ca.crt}
  {{- if $values.tls.clientCertificate }}
  - {name: REHOP_TLS_CERT, value: /tls/tls.crt}
  - {name: REHOP_TLS_KEY, value: /tls/tls.key}
  {{- end }}
  {{- else if $values.tls.clientCertificate }}
  {{- fail "tls.clientCertificate needs tls.secret" }}
  {{- end }}
  {{- range $name, $value := $values.variables }}
  {{- if hasPrefix "REHOP_" $name }}
  {{- fail (printf "put %s in the Secret and not in `variables`" $name) }}
  {{- end }}
  {{- /* Helm holds a number as a float, which only JSON writes without an exponent. */}}
  - {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
  {{- end }}
resources: {{ .resources | default dict | toJson }}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
volumeMounts:
  - {name: rehop-state, mountPath: /state}
  - {name: rehop-scratch, mountPath: /scratch}
  {{- if $values.topology }}
  - {name: rehop-topology, mountPath: /topology, readOnly: true}
  {{- end }}
  {{- if $values.tls.secret }}
  - {name: rehop-tls, mountPath: /tls, readOnly: true}
  {{- end }}
{{- end -}}

{{/* The volumes of such a container. It takes `rehop`, and perhaps `configMap` and `claim`. */}}
{{- define "rehop.volumes" -}}
- name: rehop-state
  {{- if .claim }}
  persistentVolumeClaim: {claimName: {{ quote .claim }}}
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: rehop-scratch
  emptyDir: {}
{{- if .rehop.Values.topology }}
- name: rehop-topology
  configMap: {name: {{ .configMap | default (printf "%s-topology" (include "rehop.name" .rehop)) }}}
{{- end }}
{{- with .rehop.Values.tls.secret }}
- name: rehop-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end -}}
