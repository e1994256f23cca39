//! `--kubernetes` against a real API server, with the chart's RBAC and a pod's own token.
//! The test stands in for the kubelet.

mod ledger;
mod writes;

use std::process::Command;

use foreshock_cluster::{chart, control_plane::ControlPlane, drills::kubernetes::FLAG, node::NAME};
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    command::refusal,
    host::Host,
    relay::{Mode, Relay},
};

const WATCHES: &[(&str, &str)] = &[("source", "kubernetes")];
const WRITES: &[(&str, &str)] = &[("source", "kubernetes_writes")];

struct Cluster {
    plane: ControlPlane,
    relay: Relay,
    host: Host,
    token: String,
}

impl Cluster {
    fn start() -> Self {
        let plane = ControlPlane::start().unwrap();
        chart::install(&plane, "foreshock", &[FLAG]).unwrap();
        let size = json!({"cpu": "3920m", "memory": "7901234Ki", "pods": "110", "ephemeral-storage": "9G"});
        let status = json!({"capacity": size, "conditions": [{"type": "Ready", "status": "True"}]});
        let node = |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"pool": "a"}}, "status": status});
        let mut own = pod(chart::NAMESPACE, "agent", "DaemonSet/foreshock", json!({}));
        own["spec"]["serviceAccountName"] = "foreshock".into();
        let items = [
            node(NAME),
            node("other"),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "shop"}}),
            own,
        ];
        plane.apply(json!({"apiVersion": "v1", "kind": "List", "items": items})).unwrap();
        let request =
            "create token foreshock -n foreshock --bound-object-kind=Pod --bound-object-name=agent";
        let token = plane.kubectl(&request.split(' ').collect::<Vec<_>>()).unwrap();
        let (relay, host) =
            (Relay::start(([127, 0, 0, 1], plane.port).into(), Mode::Up), Host::v2());
        host.write("token", &token);
        Self { plane, relay, host, token }
    }

    fn with_flags(&self, mut command: Command) -> Command {
        command.args(["--kubernetes", "--node-name", NAME]);
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        command.env("KUBERNETES_SERVICE_PORT", self.relay.address.port().to_string());
        command.arg("--kubernetes-ca-file").arg(self.plane.ca_file());
        command.arg("--kubernetes-token-file").arg(self.host.path("token"));
        command
    }

    fn command(&self) -> Command {
        self.with_flags(self.host.command())
    }

    /// Returns once it has the ledger and has cleared the condition.
    fn agent(&self, command: &mut Command) -> Agent {
        let agent = Agent::start(command);
        agent.await_metric("kubernetes_allocatable", &[("resource", "pods")], 110.0);
        agent.await_metric("source_up", WRITES, 1.0);
        agent
    }

    #[track_caller]
    fn kubectl(&self, words: &str) -> String {
        self.plane.kubectl(&words.split(' ').collect::<Vec<_>>()).unwrap()
    }
}

/// `owner` is `KIND/NAME`.
fn pod(namespace: &str, name: &str, owner: &str, resources: Value) -> Value {
    let (kind, owner) = owner.split_once('/').unwrap();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {"pod-template-hash": "7d9f"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1", "controller": true}],
        },
        "spec": {"nodeName": NAME, "containers": [{"name": "app", "image": "absent", "resources": resources}]},
    })
}

fn rejected() -> String {
    let status =
        json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: no CPU"});
    json!({"status": status}).to_string()
}

#[test]
fn a_mistake_is_one_clear_line() {
    for (flags, cause) in [
        (&[][..], "--kubernetes-url outside a pod"),
        (&["--kubernetes-url", "http://127.0.0.1:1"], "https://"),
        (
            &["--kubernetes-url", "https://127.0.0.1:1", "--kubernetes-ca-file", "missing.crt"],
            "missing.crt",
        ),
        (&["--node-name", "a/b"], "kubectl get nodes"),
    ] {
        let host = Host::v2();
        let mut command = host.command();
        command.env_remove("KUBERNETES_SERVICE_HOST").env("FORESHOCK_NODE_NAME", NAME);
        let line = refusal(command.args(["--listen", "127.0.0.1:0", "--kubernetes"]).args(flags));
        assert!(line.contains(cause), "{line}");
    }
}
