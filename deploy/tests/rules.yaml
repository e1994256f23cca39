# promtool test rules deploy/tests/rules.yaml
# Series have a value a minute. A failed scrape sets `up` to 0 and ends the others.
rule_files: [../chart/files/rules.yaml]
evaluation_interval: 1m
group_eval_order: [foreshock-warnings, foreshock-agents, foreshock-kubernetes]

tests:
  - name: a warning fires, and resolves when the agent clears it
    interval: 1m
    input_series:
      - {series: &up 'up{job="foreshock", node="n1", instance="10.1.0.5:9747"}', values: 1x20}
      - {series: &answer 'foreshock_build_info{job="foreshock", node="n1", instance="10.1.0.5:9747"}', values: 1x20}
      - series: &warning 'foreshock_warning{job="foreshock", node="n1", instance="10.1.0.5:9747", kind="memory_exhaustion", severity="warning", culprit="shop/web/app"}'
        values: _ _ 1 1 1 stale
      - {series: 'foreshock_warning{job="foreshock", node="n1", instance="10.1.0.5:9747", kind="limit_thrash", severity="info"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: ForeshockWarning}
      - eval_time: 2m
        alertname: ForeshockWarning
        exp_alerts:
          - exp_labels: {node: n1, kind: memory_exhaustion, severity: warning, culprit: shop/web/app}
            exp_annotations:
              summary: memory_exhaustion on n1, caused by shop/web/app.
              description: &held If the node stops answering, this alert stays for 30 minutes.
              contributors: ""
              victims: ""
              runbook_url: docs/warnings.md#memory_exhaustion
              reach: &reach Exec and port-forward need the kubelet. From where Prometheus runs, get http://10.1.0.5:9747/status.txt
      - {eval_time: 5m, alertname: ForeshockWarning}

  - name: a warning without a culprit has no such label, and an escalation replaces it
    interval: 1m
    input_series:
      - {series: *up, values: 1x20}
      - {series: *answer, values: 1x20}
      - {series: 'foreshock_warning{job="foreshock", node="n1", instance="10.1.0.5:9747", kind="tasks_stuck", severity="warning"}', values: 1 1 stale}
      - {series: 'foreshock_warning{job="foreshock", node="n1", instance="10.1.0.5:9747", kind="tasks_stuck", severity="critical"}', values: _ _ 1 1}
    alert_rule_test:
      - eval_time: 2m
        alertname: ForeshockWarning
        exp_alerts:
          - exp_labels: {node: n1, kind: tasks_stuck, severity: critical}
            exp_annotations: {summary: tasks_stuck on n1., description: *held, contributors: "", victims: "", runbook_url: "docs/warnings.md#tasks_stuck", reach: *reach}

  - name: a saturated disk's contributors are those with requests on it
    interval: 1m
    input_series:
      - {series: *up, values: 1x4}
      - {series: *answer, values: 1x4}
      - {series: 'foreshock_warning{job="foreshock", node="n1", instance="10.1.0.5:9747", kind="io_saturation", severity="critical"}', values: 1x4}
      - {series: 'foreshock_cgroup_block_io_seconds_total{node="n1", cgroup="shop/backup/app"}', values: 0+60x4}
    alert_rule_test:
      - eval_time: 4m
        alertname: ForeshockWarning
        exp_alerts:
          - exp_labels: {node: n1, kind: io_saturation, severity: critical}
            exp_annotations:
              summary: io_saturation on n1.
              description: *held
              contributors: "shop/backup/app had requests on a disk for 4m 0s in the last hour. "
              victims: ""
              runbook_url: docs/warnings.md#io_saturation
              reach: *reach

  - name: a node dies under a warning, which stays, pages, and ends by itself
    interval: 1m
    input_series:
      - {series: *up, values: 1x4 0x60}
      - {series: *answer, values: 1x4 stale}
      - {series: *warning, values: 1x4 stale}
      - {series: 'foreshock_cgroup_memory_held_bytes{node="n1", cgroup="shop/web/app"}', values: 0+104857600x4 stale}
      - {series: 'foreshock_cgroup_memory_held_bytes{node="n1", cgroup="shop/db/app"}', values: 900000000x4 stale}
      - {series: 'foreshock_cgroup_dstate_seconds_total{node="n1", cgroup="shop/db/app"}', values: 0+30x4 stale}
    promql_expr_test:
      - {expr: &firing 'count(ALERTS{alertname="ForeshockWarning"})', eval_time: 5m, exp_samples: &one [{labels: "{}", value: 1}]}
      - {expr: *firing, eval_time: 33m, exp_samples: *one}
      - {expr: *firing, eval_time: 36m}
    alert_rule_test:
      - {eval_time: 7m, alertname: ForeshockNodeWentSilent}
      - eval_time: 8m
        alertname: ForeshockNodeWentSilent
        exp_alerts:
          - exp_labels: {node: n1, kind: memory_exhaustion, severity: critical, culprit: shop/web/app}
            exp_annotations:
              summary: n1 went silent after a warning of memory_exhaustion, caused by shop/web/app.
              description: The node is probably frozen or dead, and needs a reset.
              contributors: "shop/web/app grew by 400MiB in the last hour. "
              victims: "shop/db/app was in D state for 2m 15s in the last hour. "
              runbook_url: docs/alerts.md#foreshocknodewentsilent
              reach: *reach
      - {eval_time: 36m, alertname: ForeshockNodeWentSilent}

  - name: the page stays when the dead node is replaced
    interval: 1m
    input_series:
      - {series: *up, values: 1x4 0x5 stale}
      - {series: *answer, values: 1x4 stale}
      - {series: *warning, values: 1x4 stale}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="ForeshockNodeWentSilent"})', eval_time: 25m, exp_samples: *one}

  - name: both resolve when the node comes back healthy, with a new pod
    interval: 1m
    input_series:
      - {series: *up, values: 1x4 0x5 stale}
      - {series: *answer, values: 1x4 stale}
      - {series: *warning, values: 1x4 stale}
      - {series: &new_up 'up{job="foreshock", node="n1", instance="10.1.0.6:9747"}', values: _x11 1x20}
      - {series: 'foreshock_build_info{job="foreshock", node="n1", instance="10.1.0.6:9747"}', values: _x11 1x20}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 10m, exp_samples: [{labels: "{}", value: 3}]}
      - {expr: count(ALERTS), eval_time: 11m}

  - name: a warning that had cleared does not come back when the node dies
    interval: 1m
    input_series:
      - {series: *up, values: 1x4 0x20}
      - {series: *answer, values: 1x4 stale}
      - {series: *warning, values: 1x3 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: &pages 'count(last_over_time(ALERTS{severity="critical"}[1h]))', eval_time: 20m}

  - name: a scale-down or an uninstall does not page, even under a warning
    interval: 1m
    input_series:
      - {series: *up, values: 1x4 0 0 stale}
      - {series: *answer, values: 1x4 stale}
      - {series: *warning, values: 1x4 stale}
    promql_expr_test:
      - {expr: *pages, eval_time: 40m}
      - {expr: count(ALERTS), eval_time: 40m}

  - name: a rollout does not page, even under a warning and with a pod that fails to start
    interval: 1m
    input_series:
      - {series: *up, values: 1x4 stale}
      - {series: *answer, values: 1x4 stale}
      - {series: *warning, values: 1x4 stale}
      - {series: *new_up, values: _x5 0x40}
    promql_expr_test:
      - {expr: *pages, eval_time: 40m}

  - name: nodes of one name in two clusters are two nodes
    interval: 1m
    input_series:
      - {series: 'foreshock_build_info{cluster="a", node="n1"}', values: 1x4 stale}
      - {series: 'foreshock_warning{cluster="a", node="n1", kind="pid_exhaustion", severity="critical"}', values: 1x4 stale}
      - {series: 'foreshock_build_info{cluster="b", node="n1"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: *one}

  - name: an agent is blind without a source that it needs, and not without eBPF
    interval: 1m
    input_series:
      - {series: *up, values: 1x20}
      - {series: 'foreshock_source_up{node="n1", source="cgroups"}', values: 0x20}
      - {series: 'foreshock_source_up{node="n1", source="ebpf"}', values: 0x20}
      - {series: 'foreshock_source_up{node="n1", source="memory"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: ForeshockAgentBlind}
      - eval_time: 15m
        alertname: ForeshockAgentBlind
        exp_alerts:
          - exp_labels: {node: n1, source: cgroups, severity: warning}
            exp_annotations:
              summary: On n1, the source cgroups does not work.
              description: The agent can miss trouble, or fail to report it. Its status gives the cause and the fix.
              runbook_url: docs/alerts.md#foreshockagentblind
              reach: *reach

  - name: an agent stops sampling
    interval: 1m
    input_series:
      - {series: *up, values: 1x20}
      - {series: 'foreshock_sample_age_seconds{node="n1"}', values: 1 30+60x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: ForeshockAgentStale}
      - eval_time: 4m
        alertname: ForeshockAgentStale
        exp_alerts:
          - exp_labels: &ticket {node: n1, severity: warning}
            exp_annotations:
              summary: The agent on n1 last took a sample 3m 30s ago.
              description: It answers, but what it says is old.
              runbook_url: docs/alerts.md#foreshockagentstale
              reach: *reach

  - name: an agent stops answering without a warning
    interval: 1m
    input_series:
      - {series: *up, values: 1 0x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: ForeshockAgentDown}
      - eval_time: 16m
        alertname: ForeshockAgentDown
        exp_alerts:
          - exp_labels: *ticket
            exp_annotations:
              summary: Prometheus cannot scrape the agent on n1.
              description: The agent or its node is down, or a NetworkPolicy keeps Prometheus out.
              runbook_url: docs/alerts.md#foreshockagentdown
              reach: *reach

  - name: a Linux node has no agent, until Foreshock is uninstalled
    interval: 1m
    input_series:
      - {series: *up, values: 1x35 stale}
      - {series: &node 'kube_node_info{node="n1", os_image="Debian"}', values: 1x80}
      - {series: 'kube_node_info{node="n2", os_image="Debian"}', values: 1x80}
      - {series: 'kube_node_info{node="n3", os_image="Windows Server 2022"}', values: 1x80}
    alert_rule_test:
      - eval_time: 30m
        alertname: ForeshockAgentMissing
        exp_alerts:
          - exp_labels: {node: n2, severity: warning}
            exp_annotations:
              summary: Prometheus knows of no agent on n2.
              description: Its pod is not running, or nothing tells Prometheus to scrape it.
              runbook_url: docs/alerts.md#foreshockagentmissing
              reach: Exec and port-forward need the kubelet. From where Prometheus runs, get /status.txt from port 9747 of the node's agent, if it still has one
      - {eval_time: 80m, alertname: ForeshockAgentMissing}

  - name: the agents run, and none is scraped
    interval: 1m
    input_series:
      - {series: *node, values: 1x40}
      - {series: 'kube_pod_container_info{container="foreshock"}', values: 1x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="ForeshockAgentMissing", alertstate="firing"})', eval_time: 30m, exp_samples: *one}

  - name: a long cordon fires once the node is idle
    interval: 1m
    input_series:
      - {series: *up, values: 1x80}
      - {series: 'foreshock_kubernetes_cordoned_since_timestamp_seconds{node="n1", manager="spot-handler"}', values: 0x80}
      - {series: 'foreshock_kubernetes_movable_pods{node="n1"}', values: 0x80}
      - {series: 'foreshock_kubernetes_cordoned_since_timestamp_seconds{node="busy", manager="kubectl"}', values: 0x80}
      - {series: 'foreshock_kubernetes_movable_pods{node="busy"}', values: 3x80}
      - {series: 'foreshock_kubernetes_movable_pods{node="new"}', values: 0x80}
    alert_rule_test:
      - {eval_time: 60m, alertname: ForeshockIdleCordon}
      - eval_time: 70m
        alertname: ForeshockIdleCordon
        exp_alerts:
          - exp_labels: {node: n1, manager: spot-handler, severity: warning}
            exp_annotations:
              summary: n1 is idle, and spot-handler cordoned it 1h 10m 0s ago.
              description: Nothing is left to drain. Remove the node, or uncordon it.
              runbook_url: docs/alerts.md#foreshockidlecordon
              reach: *reach

  - name: a storm of rejections names its owner, and a few are no storm
    interval: 1m
    input_series:
      - {series: *up, values: 1x20}
      - {series: 'foreshock_kubernetes_rejected_pods{node="n1", reason="OutOfcpu", owner="shop/Deployment/web"}', values: 0+300x5}
      - {series: 'foreshock_kubernetes_rejected_pods{node="n1", reason="NodeAffinity", owner="shop/Job/once"}', values: 3x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: ForeshockRejectionStorm
        exp_alerts:
          - exp_labels: {node: n1, reason: OutOfcpu, owner: shop/Deployment/web, severity: warning}
            exp_annotations:
              summary: In ten minutes, the kubelet on n1 has rejected 600 pods of shop/Deployment/web with OutOfcpu.
              description: Each is replaced at once, and rejected again.
              runbook_url: docs/alerts.md#foreshockrejectionstorm
              reach: *reach
