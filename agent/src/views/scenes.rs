//! Statuses for the views' tests, as an agent would send them.

use serde_json::{Value, json};

use crate::snapshot::Status;

const MIB: u64 = 1 << 20;

pub fn all() -> [(&'static str, Status); 8] {
    [
        ("healthy_5", healthy(5)),
        ("healthy_500", healthy(500)),
        ("leak_5", leak(5)),
        ("leak_500", leak(500)),
        ("hung_volume_5", hung_volume(5)),
        ("hung_volume_500", hung_volume(500)),
        ("hostile", hostile()),
        ("cordoned", cordoned()),
    ]
}

pub fn healthy(workloads: u64) -> Status {
    parse(&node(workloads, 0))
}

pub fn leak(workloads: u64) -> Status {
    parse(&leaking(workloads, "shop/checkout-7d9f/app", "java"))
}

pub fn hostile() -> Status {
    let name = "<b>\"'&\n\x1b[2J\u{fffd}\u{202e}";
    let mut status = leaking(5, name, name);
    status["node"] = name.into();
    status["warnings"][0]["culprit_spec"] = json!({"owner": name, "pod_uid": "1"});
    status["kubernetes"] = ledger(name);
    parse(&status)
}

fn cordoned() -> Status {
    let mut status = node(5, 0);
    status["kubernetes"] = ledger("kured");
    parse(&status)
}

fn ledger(manager: &str) -> Value {
    json!({
        "summary": "The node is full: it has all the 110 pods that it allows.", "resources": [],
        "pods_without_memory_limit": 0, "movable_pods": 0,
        "cordon": {"manager": manager, "since": "2026-03-01T01:00:00Z"},
        "rejections": [{"reason": "OutOfpods", "owner": "shop/Deployment/web", "recent": 40, "remaining": 900}],
    })
}

fn hung_volume(workloads: u64) -> Status {
    let mut status = node(workloads, 0);
    let victims = (0..(workloads as usize / 2).min(10)).map(|index| {
        let (usage, waited) = (&mut status["workloads"][index], 95 - index);
        (usage["stalled"], usage["stalled_by"]["dstate_other"]) = (3.into(), 3.into());
        usage["stuck"] = json!({"threads": 3, "oldest_wait_seconds": waited, "wait_site": "rpc_wait_bit_killable", "process": "nginx"});
        json!({"cgroup": usage["cgroup"], "stalled": 3, "oldest_wait_seconds": waited, "wait_site": "rpc_wait_bit_killable"})
    });
    let victims: Vec<_> = victims.collect();
    status["warnings"] = json!([{
        "kind": "tasks_stuck", "severity": "warning", "contributors": [], "victims": victims,
        "summary": format!("{} threads are stuck in D state; the oldest, of shop/web-0/app, has waited 95 s in rpc_wait_bit_killable.", 3 * victims.len()),
        "advice": "Bring the mount's server or FUSE daemon back. Killing or moving the victims does not mend the mount.",
        "since": "2026-03-01T03:10:45Z",
    }]);
    parse(&status)
}

fn leaking(workloads: u64, name: &str, process: &str) -> Value {
    let mut status = node(workloads, 5 * MIB);
    let usage = &mut status["workloads"][3];
    (usage["cgroup"], usage["limit_bytes"]) = (name.into(), Value::Null);
    (usage["held_bytes"], usage["growth_bytes_per_second"]) =
        ((2900 * MIB).into(), (5 * MIB).into());
    usage["processes"] = json!({"count": 3, "largest": [{"pid": 4711, "name": process, "resident_bytes": 2800 * MIB}]});
    status["warnings"] = json!([{
        "kind": "memory_exhaustion", "severity": "critical", "seconds_to_stall": 120,
        "culprit": {"cgroup": name}, "contributors": [], "victims": [],
        "summary": format!("{name} has grown by 2.6 GiB and is still growing at 5.0 MiB/s; the node has 600 MiB of headroom left and stalls in about 2 min."),
        "advice": format!("Delete or restart {name} to get the memory back, then set resources.limits.memory, so that the kernel stops it and not the node."),
        "since": "2026-03-01T03:11:50Z",
    }]);
    status
}

fn node(workloads: u64, falling: u64) -> Value {
    let usage = |number| {
        json!({
            "cgroup": format!("shop/web-{number}/app"), "held_bytes": (20 + number * 37 % 101) * MIB,
            "limit_bytes": 256 * MIB, "growth_bytes_per_second": 0, "io_time": 0, "stalled": 0,
            "stalled_by": {"reclaim_node": 0, "dstate_io": 0, "dstate_other": 0},
        })
    };
    let left = if falling > 0 { 600 * MIB } else { 9000 * MIB };
    json!({
        "node": "node-3", "warnings": [], "sources": [{"name": "psi", "up": false, "problem": "no PSI"}],
        "memory": {"headroom_bytes": left, "headroom_best_case_bytes": left, "capacity_bytes": 65_536 * MIB},
        "headroom_history": (0..=60).rev().map(|step| (10 * step, left + falling * 10 * step)).collect::<Vec<_>>(),
        "workloads": (0..workloads).map(usage).collect::<Vec<_>>(), "listable_workloads": workloads,
        "sampled_at": "2026-03-01T03:12:00Z", "sample_age_seconds": 0.4,
    })
}

fn parse(status: &Value) -> Status {
    serde_json::from_str(&status.to_string()).unwrap()
}
