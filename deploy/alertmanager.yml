# Merge the route under `routes`, the inhibit rules and the receivers into your own
# configuration. As they stand, the receivers notify nobody.
route:
  receiver: foreshock-ticket
  routes:
    - matchers: [alertname =~ "Foreshock.+"]
      receiver: foreshock-ticket
      group_by: [cluster, node, severity]
      # A warning's lead can be under a minute.
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 4h
      routes:
        # One dead volume server hangs many nodes. The wait lets them all report.
        - matchers: [kind = "tasks_stuck"]
          group_by: [cluster, kind, severity]
          group_wait: 1m
          routes:
            - matchers: [severity = "critical"]
              receiver: foreshock-pager
        # A fault in the deployment is on every node at once.
        - matchers: [alertname =~ "ForeshockAgent.+"]
          group_by: [cluster, alertname]
          group_wait: 2m
        - matchers: [severity = "critical"]
          receiver: foreshock-pager

inhibit_rules:
  # A node that pages needs no ticket, and no word that its lesser warning "resolved".
  - source_matchers: [alertname =~ "Foreshock.+", severity = "critical"]
    target_matchers: [alertname =~ "Foreshock.+", severity = "warning"]
    equal: [cluster, node]
  # Silence pages only where the warning has not.
  - source_matchers: [alertname = "ForeshockWarning", severity = "critical"]
    target_matchers: [alertname = "ForeshockNodeWentSilent"]
    equal: [cluster, node]

receivers:
  - name: foreshock-ticket
  - name: foreshock-pager
