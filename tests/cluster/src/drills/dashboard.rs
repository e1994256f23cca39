//! The dashboard's queries against a real Prometheus that has seen a leak.

use anyhow::{Context, Result, ensure};

use crate::{chart, node, prometheus::Prometheus};

/// Returns how many queries there are.
pub fn check(prometheus: &Prometheus) -> Result<usize> {
    let dashboard = chart::read("deploy/chart/files/dashboard.json")?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let mut count = 0;
    for target in targets {
        let query = target["expr"].as_str().context("a target has no query")?;
        let query = query.replace("$node", node::NAME).replace("$__rate_interval", "1m");
        let has_data = match target["instant"] == true {
            true => !prometheus.query(&query)?.is_empty(),
            false => !prometheus.history(&query)?.is_empty(),
        };
        ensure!(has_data, "the dashboard gets nothing for {query}");
        count += 1;
    }

    let nodes = dashboard["templating"]["list"][1]["query"].as_str();
    let series =
        nodes.and_then(|query| query.strip_prefix("label_values(")?.strip_suffix(", node)"));
    let series = series.context("no variable lists the nodes")?;
    let of_node = format!(r#"{series}{{node="{}"}}"#, node::NAME);
    ensure!(!prometheus.history(&of_node)?.is_empty(), "there is no node to choose");
    Ok(count + 1)
}
