//! The state of an incident's culprit and pool as of the last sample. It is known even after the
//! cause has stopped, when no detector has anything to say.

use std::time::Duration;

use crate::{
    detectors::Suspect,
    history::History,
    pools::Scope,
    sample::{
        MemoryBreakdown, Spec,
        units::{Bytes, Quantity},
    },
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Present {
    /// How long ago its last finding was made.
    pub last_found: Duration,
    /// `None` if there is no culprit, or if it has ended.
    pub culprit: Option<CulpritState>,
    /// The name of a daemon of the node that has a share of the cause.
    pub suspected_daemon: Option<String>,
    /// No cgroup's memory can be read, so the root stands for every workload too.
    pub is_blind_to_workloads: bool,
    /// Only with `--kubernetes`. It outlasts the pod.
    pub culprit_spec: Option<Box<Spec>>,
    /// For a forecast: the pool of its resource that has the least headroom, and that headroom.
    pub headroom: Option<(Scope, Quantity)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CulpritState {
    /// The cgroup that was blamed has gone, and another has its name.
    pub has_restarted: bool,
    pub is_starting: bool,
    /// `None` until it has been read.
    pub memory: Option<MemoryBreakdown>,
    /// The lowest `memory.max` that binds it alone.
    pub limit: Option<Bytes>,
    /// The name of the node's daemon in it.
    pub daemon: Option<String>,
    /// Of its process with the most resident memory.
    pub largest_pid: Option<u32>,
}

impl CulpritState {
    pub(super) fn of(history: &History, culprit: &Suspect) -> Option<Self> {
        let all = history.cgroups.iter().enumerate();
        let cgroups: Vec<_> = all.filter(|(_, it)| *it.workload() == culprit.workload).collect();
        let &(largest, cgroup) = cgroups.iter().max_by_key(|(_, it)| it.own.held())?;
        let read = cgroups.iter().filter(|(_, it)| it.held.is_some());
        let processes =
            cgroups.iter().filter_map(|(_, it)| it.last.processes.as_ref()?.largest.first());
        Some(Self {
            has_restarted: cgroups.iter().all(|(_, it)| it.last.info.id != culprit.id),
            is_starting: !cgroup.is_established,
            memory: read.map(|(_, it)| it.own).reduce(MemoryBreakdown::plus),
            largest_pid: processes
                .max_by_key(|process| process.resident)
                .map(|process| process.pid),
            limit: history.private_limit(largest),
            daemon: cgroups.iter().find_map(|(_, it)| it.daemon()).map(str::to_owned),
        })
    }
}
