# Scrapes an agent on this host: prometheus --config.file=deploy/prometheus.yml
rule_files: [chart/files/rules.yaml]
scrape_configs:
  - job_name: foreshock
    scrape_interval: 15s
    # Keeps the agent's namespace, pod and container labels, which name the
    # workload, from being renamed where the target has labels of those names.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9747"]
    relabel_configs:
      # The rules need `node`. Unless the target has that label, it is the target's host.
      - source_labels: [node, __address__]
        regex: ;(.+):\d+
        target_label: node
