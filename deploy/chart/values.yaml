image:
  # Required: where you pushed the image that `cargo xtask dist` builds.
  repository: ""
  # By default, the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

ebpf:
  # Off, the agent works from procfs and keeps only the capability IPC_LOCK.
  enabled: true

kubernetes:
  # Node conditions, Events and the ledger. It gives the agent a token.
  enabled: false

recording:
  enabled: true
  # On each node. It stays when the release is uninstalled.
  hostPath: /var/lib/foreshock
  size: 64MiB

# The agent pushes its warnings here itself, since Prometheus may be on the dying node.
alertmanager:
  urls: []
  # Exactly Prometheus's external labels, or each warning notifies twice.
  labels: {}
  # Secrets in the release's namespace. The image holds no CAs, so https needs the first.
  caSecret: {name: "", key: ca.crt}
  tokenSecret: {name: "", key: token}

# Where you serve this project's docs folder, for the alerts' runbook links.
docsUrl: docs

# The next two need the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}
  interval: 15s

prometheusRule:
  # The rules cover every node, so enable them in one release only.
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# The agent shows pod and process names to whoever can reach it.
networkPolicy:
  enabled: true
  # Their pods can reach it, and so can those of the release's own namespace.
  namespaces: [monitoring]
  # More peers, as in a NetworkPolicy's `from`.
  from: []

# On a full node, this class evicts other pods to make room for the agent.
priorityClassName: system-node-critical
# Off, the chart makes a class of its own that evicts nobody.
preempt: true

# Set no CPU limit: it would throttle the agent just when it has most to read.
resources:
  requests: {cpu: 50m, memory: 32Mi}
  # Reading the kernel's types at start-up takes far more than running does.
  limits: {memory: 192Mi}

# Set it where the pods' first address is IPv6.
ipv6: false

nodeSelector: {}
affinity: {}
tolerations:
  - operator: Exists
maxUnavailable: 10%
podLabels: {}
podAnnotations: {}
seLinuxOptions: {}
# Linux 5.10 needs SYS_RESOURCE for the probes, unless the runtime raises the memlock limit.
extraCapabilities: []
# More flags for `foreshock run`, such as --max-cgroups=100.
extraArgs: []
