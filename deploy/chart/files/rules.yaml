# Foreshock's alert rules. Each target needs the labels job="foreshock" and `node`.
groups:
  - name: foreshock-warnings
    interval: 15s
    rules:
      # When each thing was last scraped. A scrape can land between two rules, and in
      # this order that makes a warning look newer than the answer, never older.
      - record: node:foreshock_answered:timestamp
        expr: max by (cluster, node) (timestamp(foreshock_build_info))
      - record: instance:foreshock_warned:timestamp
        expr: timestamp(foreshock_warning{severity!="info"})
      - record: instance:foreshock_unanswered:timestamp
        expr: timestamp(up{job="foreshock"}) and up{job="foreshock"} == 0

      # The warnings in a node's last answer. A failed scrape ends a series at once,
      # which would resolve the alert at the moment that the node dies.
      - record: instance:foreshock_last_word:timestamp
        expr: |
          max_over_time(instance:foreshock_warned:timestamp[30m])
            >= on (cluster, node) group_left ()
          max_over_time(node:foreshock_answered:timestamp[30m])

      # Its labels are those that the agent pushes, so Alertmanager sees one alert.
      - alert: ForeshockWarning
        expr: max by (cluster, node, kind, severity, culprit) (instance:foreshock_last_word:timestamp)
        annotations:
          summary: >-
            {{ $labels.kind }} on {{ $labels.node }}
            {{- with $labels.culprit }}, caused by {{ . }}{{ end }}.
          description: If the node stops answering, this alert stays for 30 minutes.
          # Each sending replaces the pushed annotations, and the agent may be dead by then.
          contributors: &contributors >-
            {{ if match "^memory" $labels.kind -}}
            {{ $held := printf "foreshock_cgroup_memory_held_bytes{node=%q}[1h]" $labels.node -}}
            {{ range printf "topk(5, last_over_time(%s) - min_over_time(%s)) > 2^20" $held $held | query -}}
            {{ .Labels.cgroup }} grew by {{ humanize1024 .Value }}B in the last hour.
            {{ end }}{{ else if match "^(io|writeback|limit)" $labels.kind -}}
            {{ range printf "topk(5, increase(foreshock_cgroup_block_io_seconds_total{node=%q}[1h])) > 1" $labels.node | query -}}
            {{ .Labels.cgroup }} had requests on a disk for {{ humanizeDuration .Value }} in the last hour.
            {{ end }}{{ end }}
          victims: &victims >-
            {{ range printf "topk(5, sum by (cgroup) (increase(foreshock_cgroup_dstate_seconds_total{node=%q}[1h]))) > 1" $labels.node | query -}}
            {{ .Labels.cgroup }} was in D state for {{ humanizeDuration .Value }} in the last hour.
            {{ end }}
          runbook_url: docs/warnings.md#{{ $labels.kind }}
          reach: &reach >-
            Exec and port-forward need the kubelet. From where Prometheus runs, get
            {{ with printf "topk(1, timestamp(up{job='foreshock',node=%q}))" $labels.node | query -}}
            http://{{ . | first | label "instance" }}/status.txt
            {{- else }}/status.txt from port 9747 of the node's agent, if it still has one{{ end }}

      # The very agent that warned must have failed for three minutes. In a rollout,
      # an uninstall or a scale-down its target is gone before that.
      - alert: ForeshockNodeWentSilent
        expr: |
          max by (cluster, node, kind, culprit) (
            instance:foreshock_last_word:timestamp + 180
              < on (cluster, node, instance) group_left ()
            max_over_time(instance:foreshock_unanswered:timestamp[30m])
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.node }} went silent after a warning of {{ $labels.kind }}
            {{- with $labels.culprit }}, caused by {{ . }}{{ end }}.
          description: The node is probably frozen or dead, and needs a reset.
          contributors: *contributors
          victims: *victims
          runbook_url: docs/alerts.md#foreshocknodewentsilent
          reach: *reach

  - name: foreshock-agents
    rules:
      # The four that are left out can be off by choice, and it warns without them.
      - alert: ForeshockAgentBlind
        expr: |
          max by (cluster, node, source) (
            foreshock_source_up{source!~"ebpf|psi|names|recorder"}
          ) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: On {{ $labels.node }}, the source {{ $labels.source }} does not work.
          description: The agent can miss trouble, or fail to report it. Its status gives the cause and the fix.
          runbook_url: docs/alerts.md#foreshockagentblind
          reach: *reach

      - alert: ForeshockAgentStale
        expr: min by (cluster, node) (foreshock_sample_age_seconds) > 60
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.node }} last took a sample {{ $value | humanizeDuration }} ago.
          description: It answers, but what it says is old.
          runbook_url: docs/alerts.md#foreshockagentstale
          reach: *reach

      - alert: ForeshockAgentDown
        expr: max by (cluster, node) (up{job="foreshock"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape the agent on {{ $labels.node }}.
          description: The agent or its node is down, or a NetworkPolicy keeps Prometheus out.
          runbook_url: docs/alerts.md#foreshockagentdown
          reach: *reach

      # Needs kube-state-metrics. The last part keeps it quiet after an uninstall.
      - alert: ForeshockAgentMissing
        expr: |
          group by (cluster, node) (kube_node_info{os_image!~"Windows.*"})
            unless on (cluster, node) up{job="foreshock"}
            and on (cluster) (up{job="foreshock"} or kube_pod_container_info{container="foreshock"})
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Prometheus knows of no agent on {{ $labels.node }}.
          description: Its pod is not running, or nothing tells Prometheus to scrape it.
          runbook_url: docs/alerts.md#foreshockagentmissing
          reach: *reach

  # These need `--kubernetes`.
  - name: foreshock-kubernetes
    rules:
      - alert: ForeshockIdleCordon
        expr: |
          max by (cluster, node, manager) (
            time() - foreshock_kubernetes_cordoned_since_timestamp_seconds
          ) > 3600
            and on (cluster, node) foreshock_kubernetes_movable_pods == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.node }} is idle, and {{ $labels.manager }} cordoned it
            {{ $value | humanizeDuration }} ago.
          description: Nothing is left to drain. Remove the node, or uncordon it.
          runbook_url: docs/alerts.md#foreshockidlecordon
          reach: *reach

      - alert: ForeshockRejectionStorm
        expr: max by (cluster, node, reason, owner) (foreshock_kubernetes_rejected_pods) >= 20
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            In ten minutes, the kubelet on {{ $labels.node }} has rejected {{ $value }} pods
            {{- with $labels.owner }} of {{ . }}{{ end }} with {{ $labels.reason }}.
          description: Each is replaced at once, and rejected again.
          runbook_url: docs/alerts.md#foreshockrejectionstorm
          reach: *reach
