//! A pod leaks until the node stalls, and then the node dies. What was the pager told?

use std::{
    path::Path,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{
    scrape::{self, Metrics},
    wait::{Fatal, wait_until},
};
use serde_json::{Value, json};

use super::{agent, dashboard};
use crate::{
    alertmanager::{Alertmanager, GROUP_INTERVAL, Notification},
    chart,
    control_plane::ControlPlane,
    node::{self, Node},
    operator,
    prometheus::{self, Prometheus},
    workloads,
};

/// Who tells Alertmanager.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Senders {
    Both,
    /// With the files for a Prometheus that has no operator.
    Rule,
    Push,
}

/// A calm node with the chart and the workloads on it, and all that watches it.
pub struct Stage {
    pub node: Node,
    pub plane: ControlPlane,
    pub prometheus: Prometheus,
    pub alertmanager: Alertmanager,
}

impl Stage {
    /// `flags` are more of helm's.
    pub fn set_up(agent: &Path, senders: Senders, flags: &[&str]) -> Result<Self> {
        // Under QEMU 7.2, about one guest in a dozen freezes at its first pod.
        match Self::try_set_up(agent, senders, flags) {
            Err(error) if error.is::<Fatal>() => {
                println!("the guest froze before the drill began, and is booted once more");
                Self::try_set_up(agent, senders, flags)
            }
            outcome => outcome,
        }
    }

    fn try_set_up(agent: &Path, senders: Senders, flags: &[&str]) -> Result<Self> {
        const VALUES: &str = "deploy/chart/values-kube-prometheus-stack.yaml";
        let plane = ControlPlane::start()?.with_controllers()?;
        let alertmanager = Alertmanager::start()?;
        let push = format!(
            "--set=alertmanager.urls={{http://{}:{}}}",
            node::HOST_ADDRESS,
            alertmanager.port
        );
        let (job, rules) = if senders == Senders::Rule {
            chart::install(&plane, "foreshock", flags)?;
            let job = chart::read("deploy/prometheus-kubernetes.yml")?["scrape_configs"][0].take();
            (job, chart::read("deploy/chart/files/rules.yaml")?)
        } else {
            operator::add_kinds(&plane)?;
            chart::install(&plane, "foreshock", &[&["--values", VALUES, &push], flags].concat())?;
            let get = |kind| plane.get(&[kind, "foreshock", "--namespace", chart::NAMESPACE]);
            (operator::scrape_job(&get("podmonitor")?)?, get("prometheusrule")?["spec"].take())
        };

        let options = node::Options {
            agent: Some(agent.to_owned()),
            host_ports: vec![alertmanager.port],
            plan: Some(workloads::plan()),
            has_exporters: false,
        };
        let node = Node::join(&plane, "cluster", &options)?;
        let config = prometheus::Config {
            job,
            rules,
            external_labels: chart::read(VALUES)?["alertmanager"]["labels"].take(),
            alertmanager_port: (senders != Senders::Push).then_some(alertmanager.port),
        };
        let prometheus = Prometheus::start(&plane, &node, config)?;
        workloads::start(&plane, &node)?;
        let pod = chart::agent_pod(&plane, "foreshock")?;

        let baseline_ends = Instant::now() + workloads::BASELINE;
        agent::check_sources(&node.agent_url(&pod)?, &[])?;
        let resident = agent::check_locked(&node)?;
        agent::check_names(&plane, &prometheus)?;
        println!(
            "the probes are attached, {resident} KiB are locked, and four pods have their names"
        );
        sleep(baseline_ends.saturating_duration_since(Instant::now()));
        Ok(Self { node, plane, prometheus, alertmanager })
    }
}

/// `leak` starts the leak and returns when it began and when the node stalled, as
/// [`leak`] does. A caller can watch more meanwhile.
pub fn run(
    stage: Stage,
    senders: Senders,
    leak: impl FnOnce(&Stage) -> Result<(Instant, Instant)>,
) -> Result<()> {
    let (start, stall) = leak(&stage)?;
    println!("the node stalled {:.0} s into the leak", (stall - start).as_secs_f64());
    let Stage { node, plane: _plane, prometheus, alertmanager } = stage;
    wait_until("a page", || Ok(alertmanager.notifications().iter().any(is_page)))?;
    let critical = r#"ALERTS{alertname="ForeshockWarning", severity="critical"}"#;
    wait_until("the rule", || Ok(!prometheus.query(critical)?.is_empty()))?;

    drop(node);
    let unanswered = "instance:foreshock_unanswered:timestamp";
    wait_until("the rules to see the death", || Ok(!prometheus.query(unanswered)?.is_empty()))?;
    sleep(3 * GROUP_INTERVAL);

    let notifications = alertmanager.notifications();
    check_notifications(&notifications, ["ForeshockWarning"; 2])?;
    for (notification, severity) in notifications.iter().zip(["warning", "critical"]) {
        let lead = (stall - start).as_secs_f64() - (notification.at - start).as_secs_f64();
        let summary = &notification.body["commonAnnotations"]["summary"];
        println!("{severity}, with a lead of {lead:.0} s: {summary}");
    }
    ensure!(notifications[0].at < stall, "the first notification came after the stall");
    check_senders(&prometheus, &alertmanager, senders)?;
    if senders == Senders::Rule {
        let grown = notifications[1].body["commonAnnotations"]["contributors"].to_string();
        ensure!(grown.contains(workloads::LEAKER), "the rule's contributors are {grown}");
    }
    println!("the node is dead, and the alert has not resolved");
    println!("all {} queries of the dashboard have data", dashboard::check(&prometheus)?);
    Ok(())
}

pub fn leak(stage: &Stage) -> Result<(Instant, Instant)> {
    let start = workloads::start_leak(&stage.node)?;
    Ok((start, workloads::await_stall(&stage.node, start)?))
}

/// The node dies under a mere `warning`, and that must page.
pub fn run_silent(stage: Stage) -> Result<()> {
    let Stage { node, plane: _plane, prometheus, alertmanager } = stage;
    workloads::start_leak(&node)?;
    let warning = r#"foreshock_warning{severity="warning"}"#;
    wait_until("a warning", || Ok(!prometheus.query(warning)?.is_empty()))?;
    drop(node);
    let death = Instant::now();
    wait_until("a page", || Ok(alertmanager.notifications().iter().any(is_page)))?;

    let notifications = alertmanager.notifications();
    check_notifications(&notifications, ["ForeshockWarning", "ForeshockNodeWentSilent"])?;
    let (page, summary) =
        (&notifications[1], &notifications[1].body["commonAnnotations"]["summary"]);
    println!("{:.0} s after the node's death: {summary}", (page.at - death).as_secs_f64());
    Ok(())
}

fn is_page(notification: &Notification) -> bool {
    notification.body["receiver"] == "foreshock-pager"
}

/// One ticket and then one page, of these alerts.
fn check_notifications(notifications: &[Notification], names: [&str; 2]) -> Result<()> {
    let seen = notifications.iter().map(|Notification { body, .. }| {
        let labels = body["alerts"].as_array().into_iter().flatten().map(|alert| &alert["labels"]);
        json!([body["receiver"], body["status"], labels.collect::<Vec<_>>()])
    });
    let routes = [("foreshock-ticket", "warning"), ("foreshock-pager", "critical")];
    let expected = routes.iter().zip(names).map(|((receiver, severity), name)| {
        json!([receiver, "firing", [{
            "alertname": name,
            "severity": severity,
            "kind": "memory_exhaustion",
            "culprit": workloads::label(workloads::LEAKER),
            "node": node::NAME,
            "prometheus": "monitoring/kube-prometheus-stack-prometheus",
        }]])
    });
    let seen = Value::from_iter(seen);
    ensure!(seen == Value::from_iter(expected), "the webhook got {seen:#}");
    for Notification { body, .. } in notifications {
        let reach = &body["commonAnnotations"]["reach"];
        ensure!(reach.as_str().is_some_and(|text| text.contains(".0.2.1")), "no address: {reach}");
    }
    Ok(())
}

/// The critical alert is still active, and those who were to send it have.
fn check_senders(
    prometheus: &Prometheus,
    alertmanager: &Alertmanager,
    senders: Senders,
) -> Result<()> {
    let alerts = alertmanager.alerts()?;
    let critical = alerts.iter().find(|alert| alert["labels"]["severity"] == "critical");
    let ends = critical.and_then(|alert| alert["endsAt"].as_str()).context("it has resolved")?;
    // Prometheus's alerts last for four minutes.
    let is_pushed =
        humantime::parse_rfc3339(ends)? > SystemTime::now() + Duration::from_secs(25 * 60);
    ensure!(is_pushed == (senders != Senders::Rule), "the alert ends at {ends}");

    let own =
        Metrics(scrape::get(&format!("{}/metrics", prometheus.url), Duration::from_secs(30))?);
    let has_sent = own.series().any(|(name, count)| {
        name.starts_with("prometheus_notifications_sent_total") && count > 0.0
    });
    ensure!(has_sent == (senders != Senders::Push), "whether Prometheus has sent it: {has_sent}");
    Ok(())
}
