# For kube-prometheus-stack, installed under that name in the namespace `monitoring`.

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
  # The operator adds this external label: the namespace and the name that
  # `kubectl get prometheus --all-namespaces` shows. Add your own external labels.
  labels:
    prometheus: monitoring/kube-prometheus-stack-prometheus
