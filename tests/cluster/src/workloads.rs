//! The lab's actors as real pods, one of each class, and the leak that stalls the node.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foreshock_lab::{
    plan::{Actor, Plan, Signal, Work},
    wait::wait_for,
    watch::LATE_BEAT,
};
use serde_json::{Value, json};

use crate::{
    control_plane::ControlPlane,
    image,
    node::{self, Node},
};

pub const NAMESPACE: &str = "default";

/// It has no request and no limit.
pub const LEAKER: &str = "leaker";

const STATIC: &str = "static";

/// The agent takes growth for start-up until the grower has been level for 20 s.
pub const BASELINE: Duration = Duration::from_secs(25);

/// The node runs the first actor itself. Its late beat marks the stall.
pub fn plan() -> Plan {
    let leak = Work::Grow { mib_per_second: 5.0, by_mib: None };
    let actors = [
        Actor::service("beat", Work::Beat),
        Actor::pod(LEAKER, leak),
        Actor::pod("guaranteed", Work::Serve),
        Actor::pod("burstable", Work::Serve),
        Actor::pod(STATIC, Work::Serve),
    ];
    Plan { actors: actors.map(|actor| actor.hot(30)).into(), ..Plan::default() }
}

/// Each pod's name in the API, and its QoS class.
pub fn pods() -> [(String, &'static str); 4] {
    [
        (LEAKER.to_owned(), "BestEffort"),
        ("guaranteed".to_owned(), "Guaranteed"),
        ("burstable".to_owned(), "Burstable"),
        (format!("{STATIC}-{}", node::NAME), "BestEffort"),
    ]
}

/// The `cgroup` label of a pod's one container.
pub fn label(pod: &str) -> String {
    format!("{NAMESPACE}/{pod}/app")
}

/// Starts the pods on a node that has [`plan`], and returns once all are at work.
pub fn start(plane: &ControlPlane, node: &Node) -> Result<()> {
    let plan = plan();
    for (index, actor) in plan.actors.iter().enumerate().skip(1) {
        match actor.workload.name() {
            STATIC => {
                drop(node.run(&format!("echo '{}' >/etc/manifests/pod", pod(STATIC, index)))?)
            }
            name => plane.apply(pod(name, index))?,
        }
    }
    let ready_files =
        plan.actors.iter().map(|actor| format!(" /run/{}.ready", actor.workload.name()));
    let script = format!("ls{}", ready_files.collect::<String>());
    wait_for("the workloads", || node.run(&script).map(drop))
}

fn pod(name: &str, index: usize) -> Value {
    let resources = match name {
        "guaranteed" => json!({"limits": {"cpu": "1", "memory": "96Mi"}}),
        "burstable" => json!({"requests": {"memory": "16Mi"}}),
        _ => json!({}),
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "nodeName": node::NAME,
            "automountServiceAccountToken": false,
            "containers": [{
                "name": "app",
                "image": image::IDLE,
                "command": ["/bin/busybox", "chroot", "/host", "/bin/guest", "actor", index.to_string()],
                "resources": resources,
                "volumeMounts": [{"name": "host", "mountPath": "/host"}],
            }],
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
        },
    })
}

/// Returns when the leak began.
pub fn start_leak(node: &Node) -> Result<Instant> {
    node.run("touch /run/started")?;
    Ok(Instant::now())
}

/// Waits for the first beat after `since` that is a second late, and returns its moment.
pub fn await_stall(node: &Node, since: Instant) -> Result<Instant> {
    let mut last_beat = since;
    while since.elapsed() < Duration::from_secs(400) {
        match node.guest.signal(LATE_BEAT)? {
            Some((at, _)) if at < since => {}
            Some((at, Signal::Beat)) if at <= last_beat + LATE_BEAT => last_beat = at,
            _ => return Ok(last_beat + LATE_BEAT),
        }
    }
    None.context("the node never stalled")
}
