{{/*
A container that runs `rehop consume`, for a chart that depends on this one. Its pod also needs
"rehop.volumes" and "rehop.checksum".

  rehop      .Subcharts.rehop
  queues     the work queues
  http       the service's URL
  secret     the Secret with the consumer's REHOP_URL
  file       optional: one name in `topology`, where the files describe several vhosts
  args       optional: more arguments
  resources  optional

It has no probe. Its /healthz is 503 while the broker or the service is away, which a restart would
not mend, and which must not take the service's own port out of a load balancer.
*/}}
{{- define "rehop.sidecar" -}}
{{- $rehop := required "rehop.sidecar needs `rehop`: pass .Subcharts.rehop" .rehop -}}
{{- if or (not $rehop.Values.topology) (and .file (not (hasKey $rehop.Values.topology .file))) }}
{{- fail "rehop.sidecar needs its file in rehop's value `topology`" }}
{{- end -}}
{{- $file := ternary "/topology" (printf "/topology/%v.yaml" .file) (empty .file) -}}
{{- $args := prepend (required "rehop.sidecar needs `queues`, a list" .queues) "consume" -}}
{{- $args = concat $args (list "--file" $file "--http" (required "rehop.sidecar needs `http`" .http)) -}}
{{- $args = concat $args (list "--listen" "0.0.0.0:9419") (.args | default list) -}}
{{- $secret := required "rehop.sidecar needs `secret`" .secret -}}
- name: rehop
  ports:
    - {name: rehop-metrics, containerPort: 9419}
  {{- include "rehop.container" (dict "rehop" $rehop "secret" $secret "args" $args "resources" .resources) | nindent 2 }}
{{- end -}}
