# Scrapes an agent on this host: prometheus --config.file=deploy/prometheus.yml
scrape_configs:
  - job_name: foreshock
    scrape_interval: 15s
    # Keeps the agent's namespace, pod and container labels, which name the
    # workload, from being renamed where the target has labels of those names.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9747"]
