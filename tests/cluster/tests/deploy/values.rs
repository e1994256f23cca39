//! What the chart makes of its values.

use foreshock_cluster::chart;
use foreshock_lab::tools;
use serde_json::{Value, json};

fn pod(flags: &[&str]) -> Value {
    chart::object("DaemonSet", flags).unwrap()["spec"]["template"]["spec"].take()
}

fn container(flags: &[&str]) -> Value {
    pod(flags)["containers"][0].take()
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn the_manifest_and_the_version_are_the_charts() {
    let written = std::fs::read_to_string(tools::workspace().join(chart::MANIFEST)).unwrap();
    assert!(written == chart::manifest().unwrap(), "run `cargo xtask manifest`");
    let about = chart::read("deploy/chart/Chart.yaml").unwrap();
    assert_eq!(about["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn by_default_the_agent_sends_nothing_and_nothing_kills_or_throttles_it() {
    let (pod, container) = (pod(&[]), container(&[]));
    assert_eq!(container["args"], json!(["run"]));
    assert_eq!(pod["automountServiceAccountToken"], false);
    assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux"}));
    for unwanted in ["/livenessProbe", "/startupProbe", "/resources/limits/cpu"] {
        assert_eq!(container.pointer(unwanted), None);
    }
    let mounts = container["volumeMounts"].as_array().unwrap().iter();
    let writable: Vec<_> = mounts.filter(|mount| mount["readOnly"] != true).collect();
    assert!(matches!(writable[..], [mount] if mount["name"] == "recording"));
    chart::object("NetworkPolicy", &[]).unwrap();
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn without_ebpf_one_capability_is_left() {
    let capabilities = &container(&["--set=ebpf.enabled=false"])["securityContext"]["capabilities"];
    assert_eq!(*capabilities, json!({"drop": ["ALL"], "add": ["IPC_LOCK"]}));
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn an_image_can_be_written_in_the_usual_ways() {
    for (values, image) in [
        ("image.repository=host:5000/foreshock,image.tag=7", "host:5000/foreshock:7"),
        ("image.repository=host:5000/foreshock:edge", "host:5000/foreshock:edge"),
        ("image.repository=host/foreshock@sha256:ab", "host/foreshock@sha256:ab"),
    ] {
        assert_eq!(container(&["--set", values])["image"], image);
    }
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn a_labels_value_stays_text() {
    let labels = r#"{"account": 123456789012, "team": "a, \"b\": $(POD_IP)"}"#;
    let flags =
        ["--set=alertmanager.urls=http://am", &format!("--set-json=alertmanager.labels={labels}")];
    let expected = json!([
        "--alertmanager=http://am",
        "--alert-label=account=123456789012",
        "--alert-label=team=a, \"b\": $$(POD_IP)",
    ]);
    assert_eq!(json!(container(&flags)["args"].as_array().unwrap()[1..4]), expected);
    assert_eq!(pod(&["--set=nodeSelector.gpu=true"])["nodeSelector"]["gpu"], "true");
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn a_bad_value_is_refused_by_its_name() {
    for (values, named) in [
        ("image.repository=", "image.repository"),
        ("image.repository=host/foreshock:1,image.tag=2", "image.tag"),
        ("ebfp.enabled=false", "ebfp"),
        ("ebpf=false", "ebpf"),
        ("recording.size=lots", "size"),
        ("recording.hostPath=/", "hostPath"),
        ("alertmanager.labels.my-team=a", "my-team"),
        ("alertmanager.urls=https://me:secret@am", "alertmanager.tokenSecret"),
        ("alertmanager.urls=https://am", "alertmanager.caSecret"),
        ("prometheusRule.enabled=true,prometheusRule.disabled={Foreshok}", "Foreshok"),
    ] {
        let complaint = chart::template(&["--set", values]).unwrap_err().to_string();
        assert!(complaint.contains(named), "{values}: {complaint}");
    }
}

#[test]
#[ignore = "fetches helm; run `cargo xtask test`"]
fn the_operator_gets_the_one_rules_file() {
    let rules = |values| {
        let flags = ["--set=prometheusRule.enabled=true", "--set", values];
        chart::object("PrometheusRule", &flags).unwrap()["spec"].take()
    };
    assert_eq!(rules("docsUrl=docs"), chart::read("deploy/chart/files/rules.yaml").unwrap());
    let changed =
        rules("docsUrl=http://wiki/,prometheusRule.disabled={ForeshockAgentDown}").to_string();
    assert!(
        changed.contains("http://wiki/warnings.md#") && !changed.contains("ForeshockAgentDown")
    );
}
