//! One cgroup of a sample.

use std::{fmt, sync::Arc, time::Duration};

use minicbor::{Decode, Encode};
use serde::Serialize;

use super::Counters;
use crate::sample::units::{Bytes, Threads, Uptime};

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
    /// `None` if it has no limit of its own.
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
    /// `None` if it has no swap limit of its own.
    #[n(9)]
    pub swap_limit: Option<Bytes>,
    /// `None` if it had none at the last census, or if they cannot be seen.
    #[cbor(n(10), with = "crate::sample::cbor::optional_arc")]
    pub processes: Option<Arc<Processes>>,
    /// The disk that its latest requests spent most time in, where the probes tell.
    #[cbor(n(11), with = "crate::sample::cbor::optional_arc")]
    pub disk: Option<Arc<String>>,
}

/// The processes in a cgroup itself, as of a census that is up to 20 s old.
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

/// Read whenever the node's own count has moved.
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
    /// It holds pods, so its limit is a cliff that they share.
    #[n(3)]
    PodGroup,
}

/// What series and warnings are about. Several cgroups can make up one, and it
/// keeps its identity when a container restarts.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Encode, Decode,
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

/// What is costly to read, and so is read seldom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Detail {
    #[n(0)]
    pub read_at: Uptime,
    /// What the cgroup holds itself, outside its children.
    #[n(1)]
    pub own: MemoryBreakdown,
}

/// Memory by kind. `mapped`, `active` and `dirty` are overlapping parts of `cache`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct MemoryBreakdown {
    /// Anonymous and locked memory.
    #[n(0)]
    pub anon: Bytes,
    /// tmpfs and shared memory.
    #[n(1)]
    pub shmem: Bytes,
    /// Kernel memory that reclaim cannot free.
    #[n(2)]
    pub kernel: Bytes,
    #[n(3)]
    pub swapped: Bytes,
    /// File pages that reclaim can evict.
    #[n(4)]
    pub cache: Bytes,
    #[n(5)]
    pub mapped: Bytes,
    #[n(6)]
    pub active: Bytes,
    /// Not yet written to its disk.
    #[cbor(n(7), default)]
    pub dirty: Bytes,
}

impl MemoryBreakdown {
    /// What occupies RAM and cannot be dropped.
    pub fn pinned(&self) -> Bytes {
        self.anon + self.shmem + self.kernel
    }

    /// What only its owner can give back. Swapping it out does not change it.
    pub fn held(&self) -> Bytes {
        self.pinned() + self.swapped
    }

    /// A first estimate of the cache that is in use.
    pub fn warm(&self) -> Bytes {
        self.mapped.max(self.active).min(self.cache)
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    /// What is left outside `children`, given that it occupies `usage` of RAM.
    ///
    /// The children were read at other moments. The bound keeps their growth
    /// since then from passing for the parent's.
    pub fn outside(self, children: Self, usage: Bytes) -> Self {
        let rest = self.zip(children, |a, b| a - b);
        let fit = usage.min(rest.pinned()).share_of(rest.pinned());
        Self {
            anon: rest.anon * fit,
            shmem: rest.shmem * fit,
            kernel: rest.kernel * fit,
            cache: rest.cache.min(usage),
            ..rest
        }
    }

    fn zip(self, other: Self, join: impl Fn(Bytes, Bytes) -> Bytes) -> Self {
        Self {
            anon: join(self.anon, other.anon),
            shmem: join(self.shmem, other.shmem),
            kernel: join(self.kernel, other.kernel),
            swapped: join(self.swapped, other.swapped),
            cache: join(self.cache, other.cache),
            mapped: join(self.mapped, other.mapped),
            active: join(self.active, other.active),
            dirty: join(self.dirty, other.dirty),
        }
    }
}
