//! What the agent reads.

use std::{process::Command, thread, time::SystemTime};

use foreshock_cluster::{ledger, node::NAME};
use foreshock_lab::tools;
use serde_json::json;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::{Cluster, WATCHES, pod, rejected};
use crate::{agent::eventually, alertmanager::await_problem, host::MIB};

const STORM: &[(&str, &str)] = &[("reason", "OutOfcpu"), ("owner", "shop/Deployment/storm")];

#[test]
#[ignore = "fetches Kubernetes; run `cargo xtask test`"]
fn the_ledger_follows_the_cluster_over_two_watches() {
    let cluster = Cluster::start();
    let Cluster { plane, host, relay, .. } = &cluster;
    let web = json!({"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}});
    plane.apply(pod("shop", "web", "StatefulSet/web", web)).unwrap();
    host.add_pod("web", 1, 300);
    let agent = cluster.agent(&mut cluster.command());
    agent.await_metric("kubernetes_verdict", &[("verdict", "has_room")], 1.0);
    let metrics = agent.await_metric("kubernetes_used", &[("resource", "memory")], 300.0 * MIB);
    let headroom = metrics.sum("memory_headroom_bytes", &[]).unwrap();
    for (at, unused_mib) in [("requests", 724.0), ("limits", 1748.0)] {
        agent.await_metric(
            "kubernetes_memory_margin_bytes",
            &[("at", at)],
            headroom - unused_mib * MIB,
        );
    }
    assert_eq!(metrics.sum("kubernetes_pods", &[("seen_by", "kernel")]), Some(1.0));
    assert_eq!(metrics.sum("kubernetes_movable_pods", &[]), Some(1.0));

    plane.apply(ledger::MIX).unwrap();
    for name in ["storm-1", "storm-2", "storm-3"] {
        plane
            .apply(pod("shop", name, "ReplicaSet/storm-7d9f", json!({"requests": {"cpu": "64"}})))
            .unwrap();
        let patch = ["patch", "pod", "-n", "shop", name, "--subresource=status", "-p", &rejected()];
        plane.kubectl(&patch).unwrap();
    }
    agent.await_metric("kubernetes_rejected_pods", STORM, 3.0);
    cluster.kubectl("delete pod -n shop storm-1");
    let metrics = agent.await_metric("kubernetes_rejected_pods_remaining", STORM, 2.0);
    println!("{}", ledger::compare(plane, &metrics).unwrap());
    plane.apply(ledger::POD_LEVEL).unwrap();
    let after = agent.await_metric("kubernetes_pods", &[("seen_by", "api")], 6.0);
    for (name, mib) in [("kubernetes_requests", 26.0), ("kubernetes_limits", 50.0)] {
        let [before, after] =
            [&metrics, &after].map(|it| it.sum(name, &[("resource", "memory")]).unwrap());
        assert_eq!((after - before).round(), mib * MIB);
    }

    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as f64;
    let before = now();
    cluster.kubectl(&format!(
        r#"patch node {NAME} --field-manager=spot"handler -p {{"spec":{{"unschedulable":true}}}}"#
    ));
    let during = before..=now();
    cluster.kubectl(&format!("label node {NAME} later=change"));
    let since = || {
        agent
            .metrics()
            .sum("kubernetes_cordoned_since_timestamp_seconds", &[("manager", r#"spot\"handler"#)])
    };
    assert!(during.contains(&eventually(since).expect("the cordon is reported")));
    let text = agent.get("/status.txt");
    let told = ["could take more", "cordoned by spot\"handler", "shop/Deployment/storm"];
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(told.iter().all(|part| words.contains(part)), "{text}");
    assert_eq!(agent.metrics().promtool_complaints().unwrap(), "");
    cluster.kubectl(&format!("uncordon {NAME}"));
    eventually(|| since().is_none().then_some(())).expect("the cordon ends");

    plane
        .apply(pod("shop", "large", "Job/large", json!({"requests": {"memory": "6500Mi"}})))
        .unwrap();
    agent.await_metric("kubernetes_verdict", &[("verdict", "overpromised")], 1.0);
    assert_eq!(relay.requests().len(), 5, "two lists, two watches, and clearing the condition");

    cluster.kubectl(&format!("delete node {NAME}"));
    await_problem(&agent, "kubernetes", &["there is no Node"]);
    assert_eq!(agent.metrics().sum("kubernetes_requests", &[]), None);
}

#[test]
#[ignore = "builds a release, and takes minutes to make the pods"]
fn ten_thousand_failed_pods_fit_in_32_mib() {
    const WRITERS: usize = 8;
    let cluster = Cluster::start();
    let Cluster { plane, host, .. } = &cluster;
    for number in 0..250 {
        host.add_pod(&format!("web-{number}"), number, 3);
    }
    let binary = tools::build_agent().unwrap();
    let start = || {
        let mut command = Command::new(&binary);
        command.args(host.command().get_args());
        cluster.agent(&mut cluster.with_flags(command))
    };
    let watching = start();

    let pem = std::fs::read(plane.ca_file()).unwrap();
    let roots = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let tls = TlsConfig::builder().root_certs(RootCerts::from(roots));
    let tls = tls.unversioned_rustls_crypto_provider(provider()).build();
    let config = ureq::Agent::config_builder().proxy(None).tls_config(tls).build();
    let (pods, bearer) = (
        format!("{}/api/v1/namespaces/shop/pods", plane.url()),
        format!("Bearer {}", plane.admin_token),
    );
    let write = |first: usize| {
        let client = config.new_agent();
        for number in (first..10_250).step_by(WRITERS) {
            let name = format!("web-{number}");
            let object =
                pod("shop", &name, "ReplicaSet/storm-7d9f", json!({"requests": {"cpu": "1"}}));
            let request = client.post(&pods).header("authorization", &bearer);
            let answer = request.content_type("application/json").send(object.to_string());
            answer.unwrap().into_body().read_to_vec().unwrap();
            if number >= 250 {
                let request =
                    client.patch(format!("{pods}/{name}/status")).header("authorization", &bearer);
                let answer = request.content_type("application/merge-patch+json").send(rejected());
                answer.unwrap().into_body().read_to_vec().unwrap();
            }
        }
    };
    thread::scope(|scope| (0..WRITERS).for_each(|first| drop(scope.spawn(move || write(first)))));

    for (way, agent) in [("watched", watching), ("listed", start())] {
        agent.await_metric("kubernetes_rejected_pods_remaining", STORM, 10_000.0);
        agent.await_metric("source_up", WATCHES, 1.0);
        let peak = agent.process().status_kib("VmHWM").unwrap();
        println!("10,000 failed pods and 250 live ones, {way}: a peak of {peak} KiB");
        assert!(peak < 32 * 1024);
    }
}

#[expect(deprecated, reason = "it is the agent's own provider")]
fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
