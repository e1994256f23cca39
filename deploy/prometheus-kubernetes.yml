# Scrapes the chart's agents from a Prometheus in the cluster that has no operator.
scrape_configs:
  - job_name: foreshock
    scrape_interval: 15s
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        # Anyone who can start a pod in a listed namespace can speak for a node.
        namespaces: {names: [foreshock]}
        selectors: [{role: pod, label: app.kubernetes.io/name=foreshock}]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_name]
        regex: foreshock
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
