//! Which workloads are alike, because they run the same program for the same purpose.

use crate::sample::Cgroup;

/// The same for every incarnation of a workload, and for the replicas of one owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lineage(pub u32);

impl Lineage {
    pub(super) fn of(cgroup: &Cgroup) -> Self {
        let workload = &cgroup.info.workload;
        // Controllers name a pod after its owner, with a suffix of its own.
        let stem = workload.pod.as_deref().map(|pod| pod.rsplit_once('-').map_or(pod, |it| it.0));
        let group =
            cgroup.owner.as_deref().map(String::as_str).or(stem).unwrap_or(&workload.cgroup);
        let parts = [workload.namespace.as_deref(), Some(group), workload.container.as_deref()];
        Self(crc32fast::hash(parts.map(Option::unwrap_or_default).join("/").as_bytes()))
    }
}
