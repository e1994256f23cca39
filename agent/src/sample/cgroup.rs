//! One cgroup of a sample.

use std::{fmt, sync::Arc, time::Duration};

use serde::Serialize;

use super::Counters;
use crate::units::{Bytes, Uptime};

/// The kernel's id, which is the directory's inode. A re-created path has a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CgroupId(pub u64);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cgroup {
    pub place: Arc<Place>,
    /// Memory charged to it and to all beneath it. The root has no such figure.
    pub usage: Option<Bytes>,
    /// `None` if it has no limit of its own.
    pub limit: Option<Bytes>,
    pub detail: Option<Detail>,
    /// Totals since the agent first saw it. No event is in two cgroups' counters.
    pub counters: Counters,
    /// The age of its oldest block request in flight; zero if there is none.
    pub oldest_request: Option<Duration>,
}

/// Where a cgroup stands in the tree, and what it is. This seldom changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub id: CgroupId,
    pub depth: u16,
    pub workload: Arc<Workload>,
    pub role: Role,
    /// It is at least this old.
    pub born: Uptime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A container, a service, or a part of one.
    #[default]
    Plain,
    /// A pod's own cgroup, its sandbox, or a container that has no name yet.
    Pod,
    /// It holds other workloads, none of them a pod.
    Group,
    /// It holds pods, so its limit is a cliff that they share.
    PodGroup,
}

/// What series and warnings are about. Several cgroups can make up one, and it
/// keeps its identity when a container restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Workload {
    /// `namespace/pod/container` for a container, else the cgroup's path.
    pub cgroup: String,
    pub namespace: Option<String>,
    pub pod: Option<String>,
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
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Detail {
    pub read_at: Uptime,
    /// What the cgroup holds itself, outside its children.
    pub own: Holdings,
}

/// Memory by kind. `mapped` and `active` are overlapping parts of `cache`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Holdings {
    /// Anonymous and locked memory.
    pub anon: Bytes,
    /// tmpfs and shared memory.
    pub shmem: Bytes,
    /// Kernel memory that reclaim cannot free.
    pub kernel: Bytes,
    pub swapped: Bytes,
    /// File pages that reclaim can evict.
    pub cache: Bytes,
    pub mapped: Bytes,
    pub active: Bytes,
}

impl Holdings {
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
        }
    }
}
