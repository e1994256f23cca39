//! What the sources saw at one moment, as plain data. A value that could not be
//! measured is `None`, never zero.
//!
//! The numbers on the fields are their tags in recordings. A tag is never reused,
//! and a new field is an `Option` or has a default, so that old recordings open.

pub(crate) mod cbor;
mod cgroup;
mod counters;
mod kubernetes;
mod memory;
mod source;
pub(crate) mod unit;
pub mod units;

use std::time::Duration;

pub use cgroup::{
    AT_LIMIT, Cgroup, CgroupId, CgroupInfo, Detail, DiskShares, Process, Processes, Role, Stuck,
    TaskCount, Workload,
};
pub use counters::{Counter, Counters};
pub use kubernetes::{Allocations, Cordon, Kubernetes, Pod, Pods, Rejection, ResourceTotals, Spec};
pub use memory::{Memory, MemoryBreakdown, NumaNode, Paging, SetAside, SwapDevice};
use minicbor::{Decode, Encode};
pub use source::{Problem, Source, SourceState};
pub use unit::Unit;

use crate::sample::units::{Bytes, Threads, Uptime, WallTime};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Sample {
    #[n(0)]
    pub at: Uptime,
    #[n(1)]
    pub wall: WallTime,
    #[n(2)]
    pub memory: Option<Memory>,
    #[n(3)]
    pub paging: Paging,
    #[n(4)]
    pub pressure: Pressure,
    #[n(5)]
    pub tasks: Option<Tasks>,
    #[cbor(n(6), decode_with = "crate::sample::cbor::many")]
    pub disks: Vec<Disk>,
    /// The whole tree, depth first, starting with the root. A recording stores it apart, as changes.
    #[cbor(skip)]
    pub cgroups: Vec<Cgroup>,
    #[cbor(n(7), decode_with = "crate::sample::cbor::few")]
    pub sources: Vec<SourceState>,
    /// Probe updates lost to a full map.
    #[n(8)]
    pub dropped_updates: Option<u64>,
    /// The share of CPU time that the hypervisor took, over the last few seconds.
    #[n(9)]
    pub steal: Option<f32>,
    /// How many CPUs were at work, over the same time.
    #[n(10)]
    pub busy_cpus: Option<f32>,
    #[cbor(n(11), default, decode_with = "crate::sample::cbor::few")]
    pub swaps: Vec<SwapDevice>,
    /// The NUMA nodes that have memory. Empty on a machine with only one.
    #[cbor(n(12), default, decode_with = "crate::sample::cbor::few")]
    pub numa: Vec<NumaNode>,
    /// The node's name.
    #[n(20)]
    pub node: Option<String>,
    /// Only with `--kubernetes`.
    #[n(21)]
    pub kubernetes: Option<Kubernetes>,
}

/// Node-wide PSI totals since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Pressure {
    #[n(0)]
    pub memory: Stalled,
    #[n(1)]
    pub io: Stalled,
    #[n(2)]
    pub cpu: Stalled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Stalled {
    /// Time in which at least one task was stalled.
    #[n(0)]
    pub some: Option<Duration>,
    /// Time in which all tasks that had work were stalled.
    #[n(1)]
    pub full: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Tasks {
    #[n(0)]
    pub threads: Threads,
    /// The lowest of `pid_max`, `threads-max` and the `pids.max` that the pods share.
    #[n(1)]
    pub limit: Option<Threads>,
}

/// A whole disk. Its totals count from the agent's start.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Disk {
    #[n(0)]
    pub name: String,
    /// Time with at least one request in flight.
    #[n(1)]
    pub busy: Duration,
    #[n(2)]
    pub latency: Option<Latency>,
    /// The age of the oldest request in flight; zero if there is none.
    #[n(3)]
    pub oldest_request: Option<Duration>,
    #[n(4)]
    pub reads: Option<Traffic>,
    #[n(5)]
    pub writes: Option<Traffic>,
}

/// Completed requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Traffic {
    #[n(0)]
    pub requests: u64,
    /// The sum of their latencies.
    #[n(1)]
    pub time: Duration,
    #[n(2)]
    pub bytes: Bytes,
}

pub const LATENCY_BUCKETS: usize = foreshock_ebpf::LATENCY_BOUNDS_NS.len() + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Latency {
    /// Requests per bucket, not cumulative.
    #[n(0)]
    pub buckets: [u64; LATENCY_BUCKETS],
    #[n(1)]
    pub sum: Duration,
}
