//! What the sources saw at one moment, as plain data. A value that could not be
//! measured is `None`, never zero.

mod cgroup;
mod counters;

use std::time::Duration;

pub use cgroup::{Cgroup, CgroupId, Detail, Holdings, Place, Role, Workload};
pub use counters::{Counter, Counters};
use serde::Serialize;

use crate::units::{Bytes, Uptime, WallTime};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub at: Uptime,
    pub wall: WallTime,
    pub memory: Option<Memory>,
    pub paging: Paging,
    pub pressure: Pressure,
    pub tasks: Option<Tasks>,
    pub disks: Vec<Disk>,
    /// The whole tree, depth first, starting with the root.
    pub cgroups: Vec<Cgroup>,
    pub sources: Vec<SourceState>,
    /// Probe updates lost to a full map.
    pub dropped_updates: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Memory {
    pub total: Bytes,
    pub free: Bytes,
    /// The part of free memory that the kernel keeps from user space.
    pub reserve: Option<Bytes>,
    /// Kernel caches that shrink on demand: slab, and the ZFS ARC.
    pub shrinkable: Bytes,
    pub swap_free: Bytes,
    pub holdings: Holdings,
}

/// Node-wide totals since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Paging {
    /// Reclaimed because the node was short. Reclaim at a limit is not in it.
    pub reclaimed: Option<Bytes>,
    /// File pages read again soon after their eviction.
    pub refaulted: Option<Bytes>,
    pub swapped_in: Option<Bytes>,
    pub oom_kills: Option<u64>,
}

/// Node-wide PSI totals since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressure {
    pub memory: Stalled,
    pub io: Stalled,
    pub cpu: Stalled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stalled {
    /// Time in which at least one task was stalled.
    pub some: Option<Duration>,
    /// Time in which all tasks that had work were stalled.
    pub full: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tasks {
    pub threads: u64,
    /// The lower of `pid_max` and `threads-max`.
    pub limit: Option<u64>,
}

/// A whole disk. Its totals count from the agent's start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disk {
    pub name: String,
    /// Time with at least one request in flight.
    pub busy: Duration,
    pub latency: Option<Latency>,
    /// The age of the oldest request in flight; zero if there is none.
    pub oldest_request: Option<Duration>,
}

pub const LATENCY_BUCKETS: usize = foreshock_ebpf::LATENCY_BOUNDS_NS.len() + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Latency {
    /// Requests per bucket, not cumulative.
    pub buckets: [u64; LATENCY_BUCKETS],
    pub sum: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceState {
    pub name: String,
    /// What is wrong and how to fix it. `None` while the source works.
    pub problem: Option<String>,
}
