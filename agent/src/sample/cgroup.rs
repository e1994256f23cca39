//! One cgroup of a sample.

use std::{fmt, sync::Arc, time::Duration};

use minicbor::{Decode, Encode};
use serde::Serialize;

use super::{
    counters::Counters,
    memory::MemoryBreakdown,
    units::{Bytes, Threads, Uptime},
};

/// The share of its memory limit from which a cgroup counts as being at it. Reclaim at a limit
/// frees pages in batches, so usage moves about just below it. The figure is a guess.
pub const AT_LIMIT: f64 = 0.95;

/// The kernel's id, which is the directory's inode. A re-created path has a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct CgroupId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Cgroup {
    #[cbor(n(0), with = "crate::sample::cbor::arc")]
    pub info: Arc<CgroupInfo>,
    /// Memory charged to it and to all beneath it. The root has no such figure.
    #[n(1)]
    pub usage: Option<Bytes>,
    /// Its own `memory.max`, or on v1 `memory.limit_in_bytes`. The kernel kills to enforce it.
    #[n(2)]
    pub limit: Option<Bytes>,
    #[n(3)]
    pub detail: Option<Detail>,
    /// Totals since the agent first saw it. No event is in two cgroups' counters.
    #[n(4)]
    pub counters: Counters,
    /// The age of its oldest block request in flight; zero if there is none.
    #[n(5)]
    pub oldest_request: Option<Duration>,
    /// The name of one of the node's own daemons that runs in it.
    #[n(6)]
    pub daemon: Option<String>,
    /// `None` if none of its threads has been in one wait for seconds.
    #[n(7)]
    pub stuck: Option<Box<Stuck>>,
    #[n(8)]
    pub tasks: Option<TaskCount>,
    /// Its own `memory.swap.max`, or on v1 what `memory.memsw.limit_in_bytes` allows beyond `limit`.
    #[n(9)]
    pub swap_limit: Option<Bytes>,
    /// `None` if it had none at the last scan of procfs, or if they cannot be seen.
    #[cbor(n(10), with = "crate::sample::cbor::optional_arc")]
    pub processes: Option<Arc<Processes>>,
    /// The disk that its latest requests spent most time in, where the probes tell.
    #[cbor(n(11), with = "crate::sample::cbor::optional_arc")]
    pub disk: Option<Arc<String>>,
    /// Its own `memory.high`. Above it the kernel reclaims and slows each thread, but never kills.
    #[n(12)]
    pub high: Option<Bytes>,
    /// `memory.swappiness`, which only v1 has. On v2 the node's applies.
    #[n(13)]
    pub swappiness: Option<u8>,
    /// The NUMA nodes that its cpuset allows, with bit N for node N. `None` if it may use all.
    #[n(14)]
    pub numa_nodes: Option<u64>,
    /// `None` until it has made a request.
    #[cbor(n(15), with = "crate::sample::cbor::optional_arc")]
    pub disk_shares: Option<Arc<DiskShares>>,
    /// The memory that Kubernetes was asked to keep for its container.
    #[n(16)]
    pub request: Option<Bytes>,
    /// What its pod is a replica of, such as `shop/Deployment/web`.
    #[cbor(n(17), with = "crate::sample::cbor::optional_arc")]
    pub owner: Option<Arc<String>>,
}

/// How a cgroup's latest requests were split over the whole disks, the largest share first. The
/// split is by time with the probes and by count without, and is updated only on a marked change.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct DiskShares(
    #[cbor(n(0), decode_with = "crate::sample::cbor::few")] pub Vec<(String, f32)>,
);

impl Cgroup {
    /// The lower of its own `memory.max` and `memory.high`: where reclaim in it begins.
    pub fn tightest_limit(&self) -> Option<Bytes> {
        self.limit.into_iter().chain(self.high).min()
    }

    /// Whether its usage is at least [`AT_LIMIT`] of its tightest limit.
    pub fn is_at_limit(&self) -> bool {
        self.tightest_limit().is_some_and(|limit| self.usage >= Some(limit * AT_LIMIT))
    }
}

/// The processes in a cgroup itself, as of a scan of procfs that is up to 20 s old.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Processes {
    #[n(0)]
    pub count: u64,
    /// The few largest, the largest first.
    #[cbor(n(1), decode_with = "crate::sample::cbor::few")]
    pub largest: Vec<Process>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Process {
    #[n(0)]
    pub pid: u32,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub resident: Bytes,
}

/// Threads that do not come back from D state. Kernel threads do not count.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Stuck {
    #[n(0)]
    pub threads: Threads,
    #[n(1)]
    pub oldest: Duration,
    /// The kernel function in which the oldest waits, of those where that is known.
    #[n(2)]
    pub site: Option<String>,
    /// The name of the thread that waits there.
    #[n(3)]
    pub process: Option<String>,
}

/// A cgroup's threads. They are counted again whenever the node's total has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct TaskCount {
    /// Outside its children.
    #[n(0)]
    pub own: Threads,
    /// How many more its `pids.max` allows.
    #[n(1)]
    pub room: Option<Threads>,
}

/// Where a cgroup stands in the tree, and what it is. This seldom changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct CgroupInfo {
    #[n(0)]
    pub id: CgroupId,
    #[n(1)]
    pub depth: u16,
    #[cbor(n(2), with = "crate::sample::cbor::arc")]
    pub workload: Arc<Workload>,
    #[n(3)]
    pub role: Role,
    /// It is at least this old.
    #[n(4)]
    pub born: Uptime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Role {
    /// A container, a service, or a part of one.
    #[default]
    #[n(0)]
    Plain,
    /// A pod's own cgroup, its sandbox, or a container that has no name yet.
    #[n(1)]
    Pod,
    /// It holds other workloads, none of them a pod.
    #[n(2)]
    Group,
    /// It holds pods, so all of them stall together when it reaches its limit.
    #[n(3)]
    PodGroup,
}

impl Role {
    /// Whether it holds other workloads.
    pub fn is_group(self) -> bool {
        matches!(self, Self::Group | Self::PodGroup)
    }
}

/// What series and warnings are about. Several cgroups can make up one, and it
/// keeps its identity when a container restarts.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    serde::Deserialize,
    Encode,
    Decode,
)]
#[cbor(map)]
pub struct Workload {
    /// `namespace/pod/container` for a container, else the cgroup's path.
    #[n(0)]
    pub cgroup: String,
    #[n(1)]
    pub namespace: Option<String>,
    #[n(2)]
    pub pod: Option<String>,
    #[n(3)]
    pub container: Option<String>,
}

impl Workload {
    pub fn at_path(path: &str) -> Self {
        Self { cgroup: path.to_owned(), ..Self::default() }
    }

    pub fn container(namespace: &str, pod: &str, container: &str) -> Self {
        Self {
            cgroup: format!("{namespace}/{pod}/{container}"),
            namespace: Some(namespace.to_owned()),
            pod: Some(pod.to_owned()),
            container: Some(container.to_owned()),
        }
    }

    /// The root stands for the kernel and for all that is in no other cgroup.
    pub fn is_root(&self) -> bool {
        self.cgroup == "/"
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.namespace, &self.pod, &self.container) {
            (Some(namespace), Some(pod), None) => write!(f, "pod {namespace}/{pod}"),
            _ if self.is_root() => f.write_str("the kernel or the root cgroup"),
            _ => f.write_str(&self.cgroup),
        }
    }
}

/// A cgroup's `memory.stat`, which is costly to read and so is read seldom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Detail {
    #[n(0)]
    pub read_at: Uptime,
    /// What the cgroup holds itself, outside its children.
    #[n(1)]
    pub own: MemoryBreakdown,
    /// `memory.stat` cannot be read, so `own` follows the cgroup's usage: the cache is as it was
    /// last read, and every change since then counts as `anon`.
    #[cbor(n(2), default)]
    pub is_estimate: bool,
}
