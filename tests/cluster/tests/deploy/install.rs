//! The chart against a real API server.

use foreshock_cluster::{
    chart::{self, NAMESPACE},
    control_plane::ControlPlane,
    operator,
};

const EVERYTHING: [&str; 4] = [
    "--values=deploy/chart/values-kube-prometheus-stack.yaml",
    "--set=kubernetes.enabled=true,preempt=false,ipv6=true,image.pullSecrets={pull}",
    "--set=alertmanager.caSecret.name=ca,alertmanager.tokenSecret.name=token",
    "--set=podAnnotations.scrape=true,podLabels.year=2027,extraCapabilities={CAP_SYS_RESOURCE}",
];

/// Every object of every kind, but for what the API server makes as it runs.
fn inventory(plane: &ControlPlane) -> String {
    let kinds = plane.kubectl(&["api-resources", "--verbs=list,delete", "--output=name"]).unwrap();
    let kinds: Vec<_> = kinds.lines().filter(|kind| !kind.starts_with("events")).collect();
    let objects = plane.kubectl(&["get", &kinds.join(","), "--all-namespaces", "--output=name"]);
    objects.unwrap().lines().filter(|name| name.contains("foreshock")).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "fetches Kubernetes; run `cargo xtask test`"]
fn the_api_server_takes_all_that_the_chart_makes_and_uninstalling_leaves_nothing() {
    let plane = ControlPlane::start().unwrap();
    let lint = ["lint", "--strict", chart::FOLDER, "--set=image.repository=foreshock"];
    plane.helm(&lint).unwrap();
    plane.helm(&[&lint[..], &EVERYTHING].concat()).unwrap();

    operator::add_kinds(&plane).unwrap();
    plane.kubectl(&["create", "namespace", NAMESPACE]).unwrap();
    let dry_run = ["apply", "--dry-run=server", "--validate=strict", "--filename=-"];
    let gke = chart::template(&["--kube-version=1.33.5-gke.100"]).unwrap();
    assert!(gke.contains("ResourceQuota"));
    for manifest in [chart::manifest().unwrap(), chart::template(&EVERYTHING).unwrap(), gke] {
        plane.client("kubectl", &dry_run, &manifest).unwrap();
    }

    let before = inventory(&plane);
    for release in ["one", "two"] {
        chart::install(&plane, release, &EVERYTHING).unwrap();
    }
    assert!(inventory(&plane).contains("priorityclass.scheduling.k8s.io/two-foreshock"));
    plane.helm(&["uninstall", "--namespace", NAMESPACE, "--wait", "one", "two"]).unwrap();
    assert_eq!(inventory(&plane), before);
}
