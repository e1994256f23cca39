//! `limit_thrash`: a workload stalls at its own memory limit. That is its own trouble and only
//! `info`, unless it is one of the node's daemons. Once it slows a disk for others, the disk's
//! detector reports it instead.

use super::{
    blame::Blame,
    finding::{Facts, Finding, Severity},
    thrash::BADLY_STALLED,
};
use crate::{
    history::{CgroupHistory, History, Horizon},
    kinds::Kind,
    pools::Pools,
    sample::units::ByteRate,
};

pub fn detect(pools: &Pools, found: &[Finding]) -> Vec<Finding> {
    let paging_in = |cgroup: &CgroupHistory| cgroup.stalls.paging_in(Horizon::Lasting);
    let is_reported = |cgroup: &&CgroupHistory| {
        let on_disks = found.iter().filter(|it| it.kind.family() == Kind::LimitThrash.family());
        on_disks.into_iter().any(|it| it.blame.share_of(cgroup.workload()) > 0.0)
    };
    // The disk's finding may be only a warning, and must not stand in for a daemon's page.
    let unreported = thrashing(pools.history, Horizon::Lasting)
        .filter(|it| it.daemon().is_some() || !is_reported(it));
    let rank = |cgroup: &CgroupHistory| (cgroup.daemon().is_some(), paging_in(cgroup) as u64);
    let finding = |cgroup: &CgroupHistory| {
        let blame = Blame::of(pools.history, [(cgroup, 1.0)], 0.0);
        let stalls = &cgroup.stalls;
        let paging_in =
            stalls.is_paging_in().then(|| ByteRate::new(stalls.paging_in(Horizon::Now)));
        let severity = if cgroup.daemon().is_some() { Severity::Critical } else { Severity::Info };
        Finding::new(
            Kind::LimitThrash,
            severity,
            blame,
            Vec::new(),
            Facts::LimitThrash { paging_in },
        )
    };
    unreported.max_by_key(|cgroup| rank(cgroup)).map(finding).into_iter().collect()
}

/// The cgroups that stall at a limit of their own: reading their working sets back in, or put to
/// sleep for being above `memory.high`.
pub fn thrashing(history: &History, horizon: Horizon) -> impl Iterator<Item = &CgroupHistory> {
    let thrashes = move |&(index, cgroup): &(usize, &CgroupHistory)| {
        let is_throttled = cgroup.last.high.is_some_and(|high| cgroup.last.usage > Some(high));
        cgroup.stalls.memory.over(horizon) >= BADLY_STALLED
            && (cgroup.stalls.is_paging_in() || is_throttled)
            && history.is_at_private_limit(index)
    };
    history.cgroups.iter().enumerate().filter(thrashes).map(|(_, cgroup)| cgroup)
}
