//! What an agent with `kubernetes.enabled` says of a real kubelet's node.

use std::{
    thread,
    time::{Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{
    scrape::Metrics,
    wait::{wait_for, wait_until},
};
use serde_json::json;

use super::paging::{self, Stage};
use crate::{chart, ledger, node, workloads};

pub const FLAG: &str = "--set=kubernetes.enabled=true";

/// The ledger for a mix of pods, a storm of pods that the kubelet rejects, and a cordon.
pub fn run(stage: &Stage) -> Result<()> {
    let Stage { plane, prometheus, .. } = stage;
    plane.apply(ledger::MIX)?;
    print!("the ledger equals kubectl's: {}", await_ledger(stage)?);
    plane.apply(ledger::POD_LEVEL)?;
    println!("with pod-level resources it equals the kubelet's: {}", compare_with_kubelet(stage)?);
    plane.kubectl(&["delete", "pods", "--selector=mix"])?;

    let labels = json!({"app": "storm"});
    let container =
        json!({"name": "app", "image": "absent", "resources": {"requests": {"cpu": "64"}}});
    plane.apply(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "storm"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"nodeName": node::NAME, "containers": [container]},
            },
        },
    }))?;
    let rule = |state| {
        let labels = r#"alertname="ForeshockRejectionStorm", reason="OutOfcpu", owner="default/Deployment/storm""#;
        wait_for("the storm's rule", || {
            prometheus
                .query(&format!("ALERTS{{{labels}, alertstate=~{state:?}}}"))?
                .pop()
                .context(state)
        })
    };
    rule("pending|firing")?;
    plane.kubectl(&["delete", "deployment", "storm"])?;
    println!("the storm fires {}", rule("firing")?);
    await_ledger(stage)?;
    cordon(stage)
}

/// The node controller answers a cordon with a taint, and must not get the blame.
fn cordon(stage: &Stage) -> Result<()> {
    let plane = &stage.plane;
    let now = || SystemTime::UNIX_EPOCH.elapsed().map(|time| time.as_secs() as f64);
    let (before, patch) = (now()?, r#"--patch={"spec":{"unschedulable":true}}"#);
    plane.kubectl(&["patch", "node", node::NAME, "--field-manager=spot-handler", patch])?;
    let during = before..=now()?;
    wait_until("the taint", || Ok(plane.get(&["node", node::NAME])?["spec"]["taints"].is_array()))?;
    let since = wait_for("the cordon", || {
        let name = "kubernetes_cordoned_since_timestamp_seconds";
        scrape(stage)?.sum(name, &[("manager", "spot-handler")]).context("it is not reported")
    })?;
    ensure!(during.contains(&since), "the cordon's time is {since}, and not in {during:?}");
    println!("the cordon has its manager and its time");
    plane.kubectl(&["uncordon", node::NAME]).map(drop)
}

fn scrape(Stage { plane, node, .. }: &Stage) -> Result<Metrics> {
    Metrics::of(&node.agent_url(&chart::agent_pod(plane, "foreshock")?)?)
}

/// The kubelet sums with the scheduler's code, and tells its sum to a pod that it rejects.
fn compare_with_kubelet(stage: &Stage) -> Result<String> {
    let container =
        json!({"name": "app", "image": "absent", "resources": {"requests": {"memory": "1Ti"}}});
    stage.plane.apply(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "too-large", "labels": {"mix": "1"}},
        "spec": {"nodeName": node::NAME, "containers": [container]},
    }))?;
    wait_for("the kubelet's sum", || {
        let message = stage.plane.get(&["pod", "too-large"])?["status"]["message"].to_string();
        let own = scrape(stage)?.sum("kubernetes_requests", &[("resource", "memory")]);
        let own = own.context("there is no ledger")?.ceil();
        ensure!(message.contains(&format!("used: {own},")), "{own} is not in {message}");
        Ok(message)
    })
}

/// Also waits for the kernel to count as many pods as the API.
fn await_ledger(stage: &Stage) -> Result<String> {
    wait_for("the ledger", || {
        let metrics = scrape(stage)?;
        let [api, kernel] =
            ["api", "kernel"].map(|by| metrics.sum("kubernetes_pods", &[("seen_by", by)]));
        ensure!(api == kernel, "the API has {api:?} pods, and the kernel {kernel:?}");
        ledger::compare(&stage.plane, &metrics)
    })
}

/// As [`paging::leak`]. The Events and the condition must come before the stall.
pub fn watch_leak(stage: &Stage) -> Result<(Instant, Instant)> {
    await_ledger(stage)?;
    let plane = &stage.plane;
    let sight = |what: &str, path: &str, words: &str| {
        wait_until(what, || Ok(plane.kubectl(&["get", "--raw", path])?.contains(words)))?;
        anyhow::Ok((what.to_owned(), Instant::now()))
    };
    let events =
        |kind| format!("/api/v1/events?fieldSelector=source=foreshock,involvedObject.kind={kind}");
    let culprit = workloads::label(workloads::LEAKER);
    let (leak, sights) = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            anyhow::Ok([
                sight("the pod's Event", &events("Pod"), &culprit)?,
                sight("the node's Event", &events("Node"), &culprit)?,
                sight("the condition", &format!("/api/v1/nodes/{}", node::NAME), &culprit)?,
            ])
        });
        (paging::leak(stage), watcher.join().expect("the watcher does not panic"))
    });
    let (start, stall) = leak?;
    for (what, at) in sights? {
        ensure!(at < stall, "{what} came {:.0?} after the stall", at - stall);
        println!("{what}, with a lead of {:.0} s", (stall - at).as_secs_f64());
    }
    Ok((start, stall))
}
