# For kube-prometheus-stack, installed under that name in the namespace `monitoring`.
# For other names, replace both words throughout.

# Its Prometheus ignores what does not carry its release's name.
podMonitor:
  enabled: true
  labels:
    release: kube-prometheus-stack
prometheusRule:
  enabled: true
  labels:
    release: kube-prometheus-stack
dashboard:
  enabled: true

networkPolicy:
  namespaces: [monitoring]

alertmanager:
  urls: [http://alertmanager-operated.monitoring.svc:9093]
  # The operator adds this external label: the namespace and name of the Prometheus.
  labels:
    prometheus: monitoring/kube-prometheus-stack-prometheus
