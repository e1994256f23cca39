//! `limit_thrash`: a workload thrashes at its own memory limit. That is its own trouble and only
//! `info`. Once it slows a disk for others, the disk's detector reports it instead.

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
    let unreported = thrashing(pools.history, Horizon::Lasting).filter(|it| !is_reported(it));
    let worst = unreported.max_by(|a, b| paging_in(a).total_cmp(&paging_in(b)));
    let finding = |cgroup: &CgroupHistory| {
        let blame = Blame::of(pools.history, [(cgroup, 1.0)], 0.0);
        let paging_in = ByteRate::new(cgroup.stalls.paging_in(Horizon::Now));
        let facts = Facts::LimitThrash { paging_in };
        Finding::new(Kind::LimitThrash, Severity::Info, blame, Vec::new(), facts)
    };
    worst.map(finding).into_iter().collect()
}

/// The cgroups that stall at a limit of their own, reading their working sets back in.
pub fn thrashing(history: &History, horizon: Horizon) -> impl Iterator<Item = &CgroupHistory> {
    let thrashes = move |&(index, cgroup): &(usize, &CgroupHistory)| {
        cgroup.stalls.memory.over(horizon) >= BADLY_STALLED
            && cgroup.stalls.is_paging_in()
            && history.is_at_private_limit(index)
    };
    history.cgroups.iter().enumerate().filter(thrashes).map(|(_, cgroup)| cgroup)
}
