//! The alert rules and the route.

use foreshock_cluster::{alertmanager::Alertmanager, chart, programs};
use foreshock_lab::{tools, wait::wait_until};
use serde_json::{Value, json};
use xshell::cmd;

#[test]
#[ignore = "fetches promtool; run `cargo xtask test`"]
fn the_rules_pass_their_unit_tests() {
    let shell = tools::shell().unwrap();
    let promtool = programs::debian("prometheus", "usr/bin/promtool").unwrap();
    cmd!(shell, "{promtool} test rules deploy/tests/rules.yaml").run().unwrap();
}

#[test]
fn each_alert_links_to_a_heading_in_the_docs_and_says_how_to_reach_the_agent() {
    let rules = chart::read("deploy/chart/files/rules.yaml").unwrap();
    let groups = rules["groups"].as_array().unwrap().iter();
    let rules = groups.flat_map(|group| group["rules"].as_array().unwrap());
    for rule in rules.filter(|rule| rule["alert"].is_string()) {
        let link = rule["annotations"]["runbook_url"].as_str().unwrap();
        let link = link.replace("{{ $labels.kind }}", "memory_exhaustion");
        let (page, heading) = link.split_once('#').unwrap();
        let text = std::fs::read_to_string(tools::workspace().join(page)).unwrap().to_lowercase();
        assert!(text.contains(&format!("# {heading}\n")), "{link}");
        assert!(rule["annotations"]["reach"].is_string(), "{}", rule["alert"]);
    }
}

fn alert(name: &str, node: &str, kind: &str, severity: &str) -> Value {
    json!({"labels": {"alertname": name, "node": node, "kind": kind, "severity": severity}})
}

#[test]
#[ignore = "fetches Alertmanager; run `cargo xtask test`"]
fn a_node_notifies_once_and_so_do_forty_on_one_dead_volume_server() {
    let alertmanager = Alertmanager::start().unwrap();
    let warning = |node: &str, kind, severity| alert("ForeshockWarning", node, kind, severity);
    let mut alerts = vec![
        warning("leaking", "memory_exhaustion", "warning"),
        warning("leaking", "pid_exhaustion", "warning"),
        warning("dead", "memory_exhaustion", "critical"),
        warning("dead", "memory_exhaustion", "warning"),
        warning("stuck-0", "memory_exhaustion", "warning"),
        alert("ForeshockNodeWentSilent", "dead", "memory_exhaustion", "critical"),
    ];
    alerts.extend((0..40).map(|node| warning(&format!("stuck-{node}"), "tasks_stuck", "critical")));
    let post = |alerts: Value, expected: usize| {
        let url = format!("{}/api/v2/alerts", alertmanager.url());
        let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
        client.post(url).content_type("application/json").send(alerts.to_string()).unwrap();
        wait_until("notifications", || Ok(alertmanager.notifications().len() >= expected)).unwrap();
    };
    post(json!(alerts), 4);
    // Whatever else the first alerts cause comes before this one's notification.
    post(json!([warning("last", "memory_exhaustion", "warning")]), 5);

    let mut seen = Vec::from_iter(alertmanager.notifications().iter().map(|notification| {
        let body = &notification.body;
        let alerts = body["alerts"].as_array().unwrap().len();
        format!("{} {} {alerts}", body["receiver"], body["groupLabels"]).replace('"', "")
    }));
    seen.sort();
    let expected = [
        "foreshock-pager {kind:tasks_stuck,severity:critical} 40",
        "foreshock-pager {node:dead,severity:critical} 1",
        "foreshock-ticket {node:last,severity:warning} 1",
        "foreshock-ticket {node:leaking,severity:warning} 2",
        "foreshock-ticket {node:stuck-0,severity:warning} 1",
    ];
    assert_eq!(seen, expected);
}
