# Merge the route under `routes`, the inhibit rules and the receivers into your own
# configuration. As they stand, the receivers notify nobody.
route:
  receiver: foreshock-ticket
  routes:
    - matchers: [alertname =~ "Foreshock.+"]
      receiver: foreshock-ticket
      group_by: [cluster, node, severity]
      # A warning's lead can be under a minute, also that of a node's second one.
      group_wait: 5s
      group_interval: 15s
      repeat_interval: 4h
      routes:
        # One dead volume server hangs many nodes. The wait lets them all report.
        - matchers: [kind = "tasks_stuck"]
          group_by: [cluster, kind, severity]
          group_wait: 1m
          group_interval: 5m
          routes:
            - matchers: [severity = "critical"]
              receiver: foreshock-pager
        # A fault in the deployment is on every node at once.
        - matchers: [alertname =~ "ForeshockAgent.+"]
          group_by: [cluster, alertname]
          group_wait: 2m
          group_interval: 5m
        - matchers: [severity = "critical"]
          receiver: foreshock-pager

inhibit_rules:
  # Trouble that pages needs no ticket, and no word that its lesser warning "resolved".
  - source_matchers: [alertname =~ "Foreshock.+", severity = "critical"]
    target_matchers: [alertname = "ForeshockWarning", severity = "warning"]
    equal: [cluster, node, kind]
  # Silence pages only where the warning has not.
  - source_matchers: [alertname = "ForeshockWarning", severity = "critical"]
    target_matchers: [alertname = "ForeshockNodeWentSilent"]
    equal: [cluster, node, kind]
  # It is no news that a dead node's agent is down.
  - source_matchers: [alertname = "ForeshockNodeWentSilent"]
    target_matchers: [alertname =~ "ForeshockAgent.+"]
    equal: [cluster, node]

receivers:
  - name: foreshock-ticket
  - name: foreshock-pager
