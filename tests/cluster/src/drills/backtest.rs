//! A pod leaks on a node that has no agent. What does `foreshock backtest` make of the series that
//! Prometheus scraped from its kubelet and its node_exporter?

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{tools, wait::wait_until};
use serde_json::{Value, json};
use xshell::cmd;

use crate::{
    control_plane::ControlPlane,
    node::{self, Node},
    prometheus::Prometheus,
    workloads,
};

/// cAdvisor reads a container every 10 to 20 s, so this gives a few level samples.
const BASELINE: Duration = Duration::from_secs(60);

pub fn run(agent: &Path) -> Result<()> {
    let plane = ControlPlane::start()?.with_controllers()?;
    let options =
        node::Options { plan: Some(workloads::plan()), has_exporters: true, ..Default::default() };
    let node = Node::join(&plane, "backtest", &options)?;
    workloads::start(&plane, &node)?;
    let prometheus = Prometheus::with_config(&config(&node), &json!({}))?;
    let leaker = format!("container_memory_rss{{pod={:?}, container=\"app\"}}", workloads::LEAKER);
    wait_until("cAdvisor's series", || Ok(!prometheus.query(&leaker)?.is_empty()))?;
    sleep(BASELINE);

    let start = workloads::start_leak(&node)?;
    let stall = workloads::await_stall(&node, start)?;
    println!("the node stalled {:.0} s into the leak", (stall - start).as_secs_f64());
    drop(node);

    let (shell, url) = (tools::shell()?, &prometheus.url);
    let page = tools::target().join("lab/backtest.html");
    cmd!(shell, "{agent} backtest {url} --from 1h --output {page}").quiet().run()?;
    let report = cmd!(shell, "{agent} backtest {url} --from 1h --json").read()?;
    let total = prometheus.history("node_memory_MemTotal_bytes")?.pop();
    check(&serde_json::from_str(&report)?, total.context("node_exporter was never scraped")?)
}

/// As kube-prometheus-stack has it: only cAdvisor's series name the node, and some are dropped.
fn config(node: &Node) -> Value {
    let [kubelet, exporter] = node.exporter_ports.map(|port| format!("127.0.0.1:{port}"));
    let drop =
        |labels: &[&str], regex| json!({"action": "drop", "source_labels": labels, "regex": regex});
    json!({
        "global": {"scrape_interval": "10s"},
        "scrape_configs": [
            {
                "job_name": "kubelet",
                "metrics_path": "/metrics/cadvisor",
                "static_configs": [{"targets": [kubelet], "labels": {"node": node::NAME}}],
                "metric_relabel_configs": [
                    drop(&["__name__"], "container_(memory_(mapped_file|swap)|spec.*)"),
                    drop(&["id", "pod"], ".+;"),
                ],
            },
            {"job_name": "node-exporter", "static_configs": [{"targets": [exporter]}]},
        ],
    })
}

fn check(report: &Value, total: f64) -> Result<()> {
    let node = &report["nodes"][0];
    ensure!(node["node"] == node::NAME, "the nodes are {}", report["nodes"]);
    ensure!(node["capacity_bytes"].as_f64() == Some(total), "MemTotal is {total}, but: {node}");
    let incidents = report["incidents"].as_array().context("the report has no incidents")?;
    let culprits: Vec<_> = incidents.iter().map(|it| &it["culprit"]["cgroup"]).collect();
    let leaker = workloads::label(workloads::LEAKER);
    ensure!(
        !culprits.is_empty() && culprits.iter().all(|culprit| **culprit == leaker),
        "the culprits are {culprits:?}"
    );
    println!("from {} samples, the backtest names {leaker} and nobody else", node["samples"]);
    Ok(())
}
