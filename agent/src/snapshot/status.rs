//! `/status`, as the agent writes it and as the views and clients read it. A client may be newer
//! than its agent, so fields that came later are optional.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    headroom::Headroom,
    ledger::Ledger,
    snapshots::Snapshot,
    warning::{PreviousBoot, Warning},
    workloads::Activity,
};
use crate::{
    sample::{
        Counter, Workload,
        units::{Bytes, Threads, WallTime, two_decimals},
    },
    wording::Text,
};

/// How many workloads stand in a listing that is not whole.
const LISTED: usize = 20;

/// The reasons for a stall: the counter, its key in JSON, and its words in the log and in `top`.
pub const STALLS: [(Counter, &str, &str); 7] = [
    (Counter::PressureMemory, "memory_pressure", "short of memory"),
    (Counter::ReclaimNode, "reclaim_node", "reclaiming because the node is short"),
    (Counter::ReclaimLimit, "reclaim_limit", "reclaiming at its own limit"),
    (Counter::WaitMemory, "dstate_memory", "waiting for memory"),
    (Counter::WaitIo, "dstate_io", "waiting for IO"),
    (Counter::WaitOther, "dstate_other", "blocked in the kernel"),
    (Counter::WaitUnknown, "dstate_unknown", "in D state"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// Those that stall most, then the largest.
    Usual,
    /// Those, the fastest growers and the culprits, and the headroom's history.
    Notable,
    /// Every workload, and the headroom's history.
    All,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub node: Option<Text>,
    /// In the order of [`Snapshot::warnings`].
    pub warnings: Vec<Warning>,
    pub previous_boot: Option<PreviousBoot>,
    pub memory: Option<Headroom>,
    /// Seconds ago, and the headroom then. The oldest comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom_history: Option<Vec<(u64, Bytes)>>,
    pub workloads: Vec<Usage>,
    pub listable_workloads: Option<usize>,
    pub kubernetes: Option<Ledger>,
    pub sources: Vec<SourceStatus>,
    pub sampled_at: WallTime,
    pub sample_age_seconds: f64,
    #[serde(default)]
    pub version: Text,
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    #[serde(flatten)]
    pub workload: Arc<Workload>,
    /// Seconds a second, summed over threads.
    pub stalled: Option<f64>,
    /// By the keys of [`STALLS`], as far as they are measured.
    pub stalled_by: BTreeMap<String, f64>,
    pub held_bytes: Option<Bytes>,
    pub limit_bytes: Option<Bytes>,
    pub growth_bytes_per_second: Option<u64>,
    pub io_time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<Stuck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<Processes>,
}

#[derive(Serialize, Deserialize)]
pub struct Stuck {
    pub threads: Threads,
    pub oldest_wait_seconds: u64,
    pub wait_site: Option<Text>,
    pub process: Option<Text>,
}

#[derive(Serialize, Deserialize)]
pub struct Processes {
    pub count: u64,
    pub largest: Vec<Process>,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: Text,
    pub resident_bytes: Bytes,
}

#[derive(Serialize, Deserialize)]
pub struct SourceStatus {
    pub name: Text,
    pub up: bool,
    pub problem: Option<Text>,
}

impl Status {
    /// `age` is how old the snapshot's sample is.
    pub fn of(snapshot: &Snapshot, age: Duration, listing: Listing) -> Self {
        let sources = snapshot.node.sources.iter().map(|source| SourceStatus {
            name: source.name.name().into(),
            up: source.is_up(),
            problem: source.problem.as_ref().map(|problem| problem.to_string().into()),
        });
        Self {
            node: snapshot.node.node.clone().map(Text::from),
            warnings: snapshot.warnings.clone(),
            previous_boot: snapshot.previous_boot().cloned(),
            memory: snapshot.headroom,
            headroom_history: (listing != Listing::Usual).then(|| headroom_history(snapshot)),
            workloads: listed(snapshot, listing).map(Usage::of).collect(),
            listable_workloads: Some(snapshot.busiest.len()),
            kubernetes: snapshot.ledger(),
            sources: sources.collect(),
            sampled_at: snapshot.node.wall,
            sample_age_seconds: two_decimals(age.as_secs_f64()),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }

    pub fn usage(&self, workload: &Workload) -> Option<&Usage> {
        self.workloads.iter().find(|usage| usage.workload.cgroup == workload.cgroup)
    }

    /// The warnings above `info`.
    pub fn alarms(&self) -> impl Iterator<Item = &Warning> {
        self.warnings.iter().filter(|warning| warning.is_alarm())
    }
}

impl Usage {
    fn of(activity: &Activity) -> Self {
        let measured = STALLS.iter().filter_map(|&(counter, key, _)| {
            Some((key.to_owned(), two_decimals(activity.rate(counter)?)))
        });
        let stalled_by: BTreeMap<_, _> = measured.collect();
        let process = |it: &crate::sample::Process| Process {
            pid: it.pid,
            name: it.name.as_str().into(),
            resident_bytes: it.resident,
        };
        Self {
            workload: activity.workload.clone(),
            stalled: (!stalled_by.is_empty()).then(|| two_decimals(activity.stalled())),
            stalled_by,
            held_bytes: activity.held,
            limit_bytes: activity.limit,
            growth_bytes_per_second: activity.held.map(|_| activity.growth.0 as u64),
            io_time: activity.rate(Counter::BlockTime).map(two_decimals),
            daemon: activity.daemon.clone().map(Text::from),
            stuck: activity.stuck.as_ref().map(|stuck| Stuck {
                threads: stuck.threads,
                oldest_wait_seconds: stuck.oldest.as_secs(),
                wait_site: stuck.site.clone().map(Text::from),
                process: stuck.process.clone().map(Text::from),
            }),
            processes: activity.processes.as_ref().map(|processes| Processes {
                count: processes.count,
                largest: processes.largest.iter().map(process).collect(),
            }),
        }
    }

    /// The sum of the measured reasons for a stall whose keys start so.
    pub fn stalled_in(&self, prefix: &str) -> Option<f64> {
        let matching = self.stalled_by.iter().filter(|(key, _)| key.starts_with(prefix));
        matching.map(|(_, share)| *share).reduce(|a, b| a + b)
    }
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
    let points = &snapshot.timeline.points;
    let now = points.last().map_or(Duration::ZERO, |point| point.at);
    let ago = |at: Duration| (now - at).as_secs_f64().round() as u64;
    points.iter().filter_map(|point| Some((ago(point.at), point.headroom?.expected))).collect()
}
