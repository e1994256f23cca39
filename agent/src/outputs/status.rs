//! `/status`: the snapshot as JSON.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use crate::{
    incidents::Warning,
    recording::PreviousBoot,
    sample::{Counter, Workload},
    snapshot::{Activity, Headroom, Snapshot},
    units::{Bytes, WallTime, two_decimals},
};

#[derive(Serialize)]
struct Status<'a> {
    warnings: &'a [Warning],
    previous_boot: Option<&'a PreviousBoot>,
    memory: Option<Headroom>,
    workloads: Vec<WorkloadStatus<'a>>,
    sources: Vec<Source<'a>>,
    sampled_at: WallTime,
    sample_age_seconds: f64,
    version: &'static str,
}

#[derive(Serialize)]
struct WorkloadStatus<'a> {
    #[serde(flatten)]
    workload: &'a Workload,
    stalled: Option<f64>,
    stalled_by: BTreeMap<&'static str, f64>,
    held_bytes: Option<Bytes>,
    limit_bytes: Option<Bytes>,
}

#[derive(Serialize)]
struct Source<'a> {
    name: &'a str,
    up: bool,
    problem: Option<&'a str>,
}

/// The reasons for a stall: the counter, its key in JSON, and its words in the log.
pub const STALLS: [(Counter, &str, &str); 7] = [
    (Counter::PressureMemory, "memory_pressure", "short of memory"),
    (Counter::ReclaimNode, "reclaim_node", "reclaiming because the node is short"),
    (Counter::ReclaimLimit, "reclaim_limit", "reclaiming at its own limit"),
    (Counter::WaitMemory, "dstate_memory", "waiting for memory"),
    (Counter::WaitIo, "dstate_io", "waiting for IO"),
    (Counter::WaitOther, "dstate_other", "blocked in the kernel"),
    (Counter::WaitUnknown, "dstate_unknown", "in D state"),
];

pub fn render(snapshot: &Snapshot, age: Duration) -> String {
    let sources = snapshot.node.sources.iter().map(|source| Source {
        name: &source.name,
        up: source.problem.is_none(),
        problem: source.problem.as_deref(),
    });
    let status = Status {
        warnings: &snapshot.warnings,
        previous_boot: snapshot.previous_boot(),
        memory: snapshot.headroom,
        workloads: snapshot.busiest.iter().map(workload_status).collect(),
        sources: sources.collect(),
        sampled_at: snapshot.node.wall,
        sample_age_seconds: two_decimals(age.as_secs_f64()),
        version: env!("CARGO_PKG_VERSION"),
    };
    serde_json::to_string_pretty(&status).expect("all keys are strings") + "\n"
}

fn workload_status(activity: &Activity) -> WorkloadStatus<'_> {
    let measured = STALLS
        .iter()
        .filter_map(|&(counter, key, _)| Some((key, two_decimals(activity.rate(counter)?))));
    let stalled_by: BTreeMap<_, _> = measured.collect();
    WorkloadStatus {
        workload: &activity.workload,
        stalled: (!stalled_by.is_empty()).then(|| two_decimals(activity.stalled())),
        stalled_by,
        held_bytes: activity.held,
        limit_bytes: activity.limit,
    }
}
