//! What the agent writes, what it may not, and outages.

use foreshock_cluster::{chart, drills::kubernetes::FLAG, node::NAME};
use serde_json::{Value, json};

use super::{Cluster, WATCHES, WRITES, pod};
use crate::{
    agent::{Agent, eventually},
    alertmanager::{await_problem, threads},
    recording::replay,
    relay::Mode,
    workloads::burst,
};

const CONDITION: &str = "ForeshockCritical";

impl Cluster {
    fn conditions(&self) -> Vec<Value> {
        let node = self.plane.get(&["node", NAME]).unwrap();
        node["status"]["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["type"].clone())
            .collect()
    }

    /// With the agent's token.
    fn patch_status(&self, node: &str, patch: Value) -> anyhow::Result<()> {
        // kubectl reads an object before it patches it, which the token may not.
        let mut curl = std::process::Command::new("curl");
        curl.args([
            "--silent",
            "--fail-with-body",
            "--noproxy",
            "*",
            "--request",
            "PATCH",
            "--cacert",
        ])
        .arg(self.plane.ca_file())
        .args(["--oauth2-bearer", self.token.trim(), "--data", &patch.to_string()])
        .args(["--header", "content-type: application/strategic-merge-patch+json"]);
        let output =
            curl.arg(format!("{}/api/v1/nodes/{node}/status", self.plane.url())).output()?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        Ok(())
    }

    fn as_agent(&self, words: &str, input: &str) -> anyhow::Result<String> {
        let words: Vec<_> =
            ["--token", self.token.trim()].into_iter().chain(words.split(' ')).collect();
        self.plane.client("kubectl", &words, input)
    }
}

fn set(condition: &str) -> Value {
    json!({"status": {"conditions": [{"type": condition, "status": "False"}]}})
}

#[test]
#[ignore = "fetches Kubernetes; run `cargo xtask test`"]
fn a_warning_outlasts_an_outage_and_then_describe_tells_the_story() {
    let mut cluster = Cluster::start();
    let resources = json!({"requests": {"memory": "64Mi", "cpu": "250m"}});
    cluster.plane.apply(pod("shop", "leaker", "ReplicaSet/leaker-7d9f", resources)).unwrap();
    let leaker = cluster.host.add_pod("leaker", 1, 1);
    cluster.patch_status(NAME, set(CONDITION)).unwrap();
    let agent =
        cluster.agent(cluster.command().arg("--record-dir").arg(cluster.host.path("record")));
    assert_eq!(cluster.conditions(), ["Ready"], "what an earlier agent left is cleared");
    let threads_at_start = threads(&agent);

    cluster.plane.stop_api_server();
    agent.await_metric("source_up", WATCHES, 0.0);
    cluster.relay.set(Mode::Slow);
    let warning = burst(&cluster.host, &agent, leaker.as_ref());
    let spec = &warning["culprit_spec"];
    assert_eq!(
        [&spec["owner"], &spec["memory_request_bytes"], &spec["memory_limit_bytes"]],
        [&json!("shop/Deployment/leaker"), &json!(64 << 20), &Value::Null]
    );
    assert_eq!(agent.metrics().sum("kubernetes_requests", &[("resource", "cpu")]), Some(0.25));
    await_problem(&agent, "kubernetes_writes", &["timeout"]);

    cluster.plane.start_api_server().unwrap();
    cluster.kubectl("delete clusterrolebinding foreshock.foreshock");
    cluster.relay.set(Mode::Up);
    await_problem(&agent, "kubernetes", &["403", "forbidden"]);
    chart::install(&cluster.plane, "foreshock", &[FLAG]).unwrap();
    cluster.plane.apply(pod("shop", "late", "Job/late", json!({}))).unwrap();
    agent.await_metric("kubernetes_pods", &[("seen_by", "api")], 3.0);
    agent.await_metric("source_up", WATCHES, 1.0);
    agent.await_metric("source_up", WRITES, 1.0);
    assert_eq!(threads(&agent), threads_at_start);
    let events = || cluster.kubectl("get events -A --field-selector=source=foreshock -o name");
    eventually(|| (events().lines().count() >= 2).then_some(())).expect("the Events have waited");

    let story = "shop/leaker/app has grown";
    let spec = "Owner: shop/Deployment/leaker. Memory: request 64 MiB, limit none.";
    let node = cluster.kubectl(&format!("describe node {NAME}"));
    for (text, start) in [
        (&node, &[CONDITION, "True"]),
        (&node, &["Warning", "MemoryExhaustion"]),
        (&cluster.kubectl("describe pod -n shop leaker"), &["Warning", "MemoryExhaustion"]),
    ] {
        let tells = |line: &str| {
            line.split_whitespace().take(2).eq(*start)
                && line.contains(story)
                && line.contains(spec)
        };
        assert!(text.lines().any(tells), "{start:?} is missing:\n{text}");
    }
    assert!(replay(&agent.url).to_string().contains("shop/Deployment/leaker"));

    let (status, log) = agent.stop();
    assert!(status.success() && !format!("{log:?}").contains(cluster.token.trim()));
    assert_eq!(cluster.conditions(), ["Ready"]);
}

#[test]
#[ignore = "fetches Kubernetes; run `cargo xtask test`"]
fn the_token_changes_nothing_but_its_own_condition() {
    foreshock_lab::tools::install(&["curl"]).unwrap();
    let cluster = Cluster::start();
    let label = json!({"metadata": {"labels": {"pool": "b"}}});
    // The API server loads a new policy in the background.
    eventually(|| cluster.patch_status("other", json!({})).err()).expect("the policy applies");
    for (node, patch, cause) in [
        ("other", set(CONDITION), "its own node"),
        (NAME, label, "metadata"),
        (NAME, json!({"metadata": {"labels": null}}), "metadata"),
        (NAME, json!({"metadata": {"annotations": {"a": "b"}}}), "metadata"),
        (NAME, json!({"metadata": {"finalizers": ["example.com/a"]}}), "metadata"),
        (NAME, set("Ready"), "only the condition"),
        (NAME, json!({"status": {"conditions": null}}), "only the condition"),
        (NAME, json!({"status": {"capacity": {"cpu": "99"}}}), "only the condition"),
        (
            NAME,
            json!({"status": {"addresses": [{"type": "Hostname", "address": "a"}]}}),
            "only the condition",
        ),
    ] {
        let error = cluster.patch_status(node, patch.clone()).expect_err(&patch.to_string());
        assert!(error.to_string().contains(cause), "{patch}: {error}");
    }
    cluster.patch_status(NAME, set(CONDITION)).unwrap();
    cluster.patch_status(NAME, json!({"spec": {"unschedulable": true}})).unwrap();
    assert_eq!(cluster.plane.get(&["node", NAME]).unwrap()["spec"]["unschedulable"], Value::Null);

    for (about, host, is_allowed) in
        [(NAME, NAME, true), ("other", NAME, false), (NAME, "other", false)]
    {
        let event = json!({"metadata": {"generateName": "a"}, "involvedObject": {"kind": "Node", "name": about},
            "source": {"component": "foreshock", "host": host}});
        let outcome = cluster
            .as_agent("create --raw /api/v1/namespaces/default/events -f -", &event.to_string());
        assert_eq!(outcome.is_ok(), is_allowed, "{outcome:?}");
    }
    for words in
        ["patch nodes", "update nodes", "delete pods", "get secrets", "get pods --subresource=log"]
    {
        assert!(cluster.as_agent(&format!("auth can-i {words}"), "").is_err(), "{words}");
    }
    cluster.as_agent("auth can-i watch pods", "").unwrap();

    // Offline, helm assumes a cluster without the policy API.
    let offline = chart::template(&[FLAG]).unwrap();
    assert!(!offline.contains("nodes/status") && offline.contains("FORESHOCK_NO_NODE_CONDITION"));
    let agent = Agent::start(cluster.command().env("FORESHOCK_NO_NODE_CONDITION", "true"));
    agent.await_metric("source_up", WATCHES, 1.0);
    agent.stop();
    assert!(cluster.conditions().contains(&CONDITION.into()), "it has left the node alone");
}
