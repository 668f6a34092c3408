# No value is a secret. Each `secret` names a Secret that exists before the install.

image:
  # Required. Build it from rehop's Dockerfile, and push it to your registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of each topology file, by a name without `.yaml`: --set-file topology.shop=shop.yaml
# Without any, nothing is applied, and `serve` discovers what the broker has.
topology: {}

# What `${NAME}` stands for in those files.
variables: {}

tls:
  # A Secret whose `ca.crt` is trusted for the broker.
  secret: ""
  # Also present its `tls.crt` and `tls.key`.
  clientCertificate: false

apply:
  enabled: true
  # The deployer's REHOP_URL, and REHOP_MANAGEMENT_URL unless rehop can guess it.
  secret: rehop-deployer
  # More arguments, such as [--prune, --yes].
  args: []
  # For all tries together. Keep it under Helm's --timeout, so that no apply outlives its release.
  deadlineSeconds: 270
  resources: {}

serve:
  enabled: true
  # The same variables for the monitor's user, and REHOP_WEBHOOK if you have one.
  secret: rehop-monitor
  # `token` opens the console. `counts-token` is for Prometheus, and sees no message.
  tokenSecret: rehop-tokens
  # Host names to answer to, besides the Service's.
  hosts: []
  # Allows replays and discards. It needs a claim.
  allowWrites: false
  # An existing PersistentVolumeClaim, for the audit log and the archives of discarded messages.
  claim: ""
  # More arguments, such as [--discover].
  args: []
  resources: {}
  # How Prometheus finds it: annotations, serviceMonitor or none.
  scrape: annotations
  serviceMonitor:
    # The labels that your Prometheus selects ServiceMonitors by.
    labels: {}
    interval: 30s

# For the pods of `apply` and `serve`.
podAnnotations: {}
nodeSelector: {}
tolerations: []
