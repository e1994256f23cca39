//! `/status`: the snapshot as JSON.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{Activity, Headroom, Snapshot};
use crate::{
    incidents::Warning,
    recording::PreviousBoot,
    sample::{
        Counter, Process, Workload,
        units::{Bytes, WallTime, two_decimals},
    },
    snapshot::ledger::Ledger,
};

/// How many workloads stand in a listing that is not whole.
const LISTED: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// Those that stall most, then the largest.
    Usual,
    /// Those, the fastest growers and the culprits, and the headroom's history.
    Notable,
    /// Every workload, and the headroom's history.
    All,
}

#[derive(Serialize)]
struct Status<'a> {
    node: Option<&'a str>,
    warnings: &'a [Warning],
    previous_boot: Option<&'a PreviousBoot>,
    memory: Option<Headroom>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headroom_history: Option<Vec<(u64, Bytes)>>,
    workloads: Vec<WorkloadStatus<'a>>,
    listable_workloads: usize,
    kubernetes: Option<Ledger>,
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
    growth_bytes_per_second: Option<u64>,
    io_time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    daemon: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stuck: Option<StuckStatus<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<ProcessesStatus<'a>>,
}

#[derive(Serialize)]
struct ProcessesStatus<'a> {
    count: u64,
    largest: Vec<ProcessStatus<'a>>,
}

#[derive(Serialize)]
struct ProcessStatus<'a> {
    pid: u32,
    name: &'a str,
    resident_bytes: Bytes,
}

#[derive(Serialize)]
struct StuckStatus<'a> {
    threads: u64,
    oldest_wait_seconds: u64,
    wait_site: Option<&'a str>,
    process: Option<&'a str>,
}

#[derive(Serialize)]
struct Source<'a> {
    name: &'a str,
    up: bool,
    problem: Option<String>,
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

pub fn render(snapshot: &Snapshot, age: Duration, listing: Listing) -> String {
    let sources = snapshot.node.sources.iter().map(|source| Source {
        name: source.name.name(),
        up: source.is_up(),
        problem: source.problem.as_ref().map(ToString::to_string),
    });
    let status = Status {
        node: snapshot.node.node.as_deref(),
        warnings: &snapshot.warnings,
        previous_boot: snapshot.previous_boot(),
        memory: snapshot.headroom,
        headroom_history: (listing != Listing::Usual).then(|| headroom_history(snapshot)),
        workloads: listed(snapshot, listing).map(workload_status).collect(),
        listable_workloads: snapshot.busiest.len(),
        kubernetes: Ledger::of(snapshot),
        sources: sources.collect(),
        sampled_at: snapshot.node.wall,
        sample_age_seconds: two_decimals(age.as_secs_f64()),
        version: env!("CARGO_PKG_VERSION"),
    };
    let json = match listing {
        Listing::Usual => serde_json::to_string_pretty(&status),
        _ => serde_json::to_string(&status),
    };
    json.expect("all keys are strings") + "\n"
}

fn listed(snapshot: &Snapshot, listing: Listing) -> impl Iterator<Item = &Activity> {
    let all = &snapshot.busiest;
    let (first, rest) =
        all.split_at(if listing == Listing::All { all.len() } else { LISTED.min(all.len()) });
    let is_blamed = |activity: &Activity| activity.is_blamed(&snapshot.warnings);
    let is_notable =
        |it: &&Activity| listing == Listing::Notable && (it.growth.0 > 0.0 || is_blamed(it));
    let mut notable: Vec<_> = rest.iter().filter(is_notable).collect();
    notable.sort_by_key(|activity| Reverse((is_blamed(activity), activity.growth.0 as u64)));
    first.iter().chain(notable.into_iter().take(LISTED))
}

fn headroom_history(snapshot: &Snapshot) -> Vec<(u64, Bytes)> {
    let points = &snapshot.chronicle.points;
    let now = points.last().map_or(Duration::ZERO, |point| point.at);
    let ago = |at: Duration| (now - at).as_secs_f64().round() as u64;
    points.iter().filter_map(|point| Some((ago(point.at), point.headroom?.expected))).collect()
}

fn process_status(Process { pid, name, resident }: &Process) -> ProcessStatus<'_> {
    ProcessStatus { pid: *pid, name, resident_bytes: *resident }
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
        growth_bytes_per_second: activity.held.map(|_| activity.growth.0 as u64),
        io_time: activity.rate(Counter::BlockTime).map(two_decimals),
        daemon: activity.daemon.as_deref(),
        stuck: activity.stuck.as_ref().map(|stuck| StuckStatus {
            threads: stuck.threads.0,
            oldest_wait_seconds: stuck.oldest.as_secs(),
            wait_site: stuck.site.as_deref(),
            process: stuck.process.as_deref(),
        }),
        processes: activity.processes.as_ref().map(|processes| ProcessesStatus {
            count: processes.count,
            largest: processes.largest.iter().map(process_status).collect(),
        }),
    }
}
