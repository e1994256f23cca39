//! What `--help` says beneath the flags.

pub const ALL: &str = "\
Examples:
  sudo foreshock run --record-dir /var/lib/foreshock
  foreshock status node-3                 what is wrong, who does it, what to do
  foreshock top --url node-3              the same, live, with every workload
  foreshock report /var/lib/foreshock -o freeze.html
  foreshock backtest prometheus:9090      what it would have said last month
  sudo foreshock doctor                   what this node can show

Every flag has an environment twin, such as FORESHOCK_URL. NO_COLOR turns colours off.";

pub const RUN: &str = "\
Examples:
  sudo foreshock run
  sudo foreshock run --listen :9747 --record-dir /var/lib/foreshock";

pub const STATUS: &str = "\
Exit codes:
  0 healthy, 1 warning, 2 critical, 3 unreachable or unknown

Examples:
  foreshock status
  foreshock status node-3
  foreshock status --json | jq '.warnings[0].culprit'
  curl node-3:9747/status.txt             the same, without this program";

pub const TOP: &str = "\
Examples:
  foreshock top
  foreshock top --url node-3
  foreshock top /var/lib/foreshock        step through a recording

Press ? in it for the keys.";

pub const REPLAY: &str = "\
Examples:
  foreshock replay /var/lib/foreshock
  foreshock replay --json node-3:9747";

pub const REPORT: &str = "\
Examples:
  foreshock report /var/lib/foreshock -o freeze.html
  foreshock report node-3:9747 --from '2026-03-01 03:00' > freeze.html";

pub const BACKTEST: &str = "\
A CSV has the columns time, workload and memory_bytes, and may have node and limit_bytes. Grafana's
export, with a column for each workload, works too. A finished backtest exits with 0.

Examples:
  foreshock backtest http://prometheus:9090
  foreshock backtest http://prometheus:9090 --from 7d --node node-3 -o node-3.html
  foreshock backtest https://mimir/prometheus --token-file token --header 'X-Scope-OrgID: prod'
  foreshock backtest usage.csv --memory 64GiB --json";

pub const DOCTOR: &str = "\
Examples:
  sudo foreshock doctor                   give it the privileges that the agent has
  foreshock doctor --json";

pub const COMPLETIONS: &str = "\
Examples:
  foreshock completions bash > /etc/bash_completion.d/foreshock
  foreshock completions fish > ~/.config/fish/completions/foreshock.fish";
