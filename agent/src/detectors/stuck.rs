//! `tasks_stuck`: threads do not come back from D state, as under a dead mount, a frozen
//! filesystem or a hung device. There are victims, but no culprit.

use std::{cmp::Reverse, time::Duration};

use super::{
    blame::Blame,
    finding::{Facts, Finding, Severity, WaitCause},
    thrash,
    victims::{Harm, Victim},
};
use crate::{
    history::{CgroupHistory, Horizon},
    kinds::{Family, Kind},
    pools::Pools,
    sample::{Stuck, units::Bytes},
};

/// A shorter wait is no hang: a snapshot freezes a filesystem for some seconds. A guess.
const STUCK: Duration = Duration::from_secs(20);

/// Syncing gigabytes to a working disk is one long wait too. That gets as long as the kernel's
/// own hung-task check allows by default.
const LONGEST_SYNC: Duration = Duration::from_secs(120);

/// A disk is flushing if it is busy for this share of the time, and writes this much a second.
/// Both are guesses.
const FLUSHING: (f64, Bytes) = (0.5, Bytes::mib(1));

/// Parts of the names of kernel functions, and what a wait in one of them is for.
const SITES: [(&[&str], WaitCause); 2] = [
    (&["rpc", "nfs", "cifs", "smb", "ceph", "fuse", "request_wait_answer"], WaitCause::Server),
    (&["percpu_rwsem", "sb_start"], WaitCause::FrozenFilesystem),
];

pub fn detect(pools: &Pools, found: &[Finding]) -> Vec<Finding> {
    examine(pools, found).into_iter().collect()
}

fn examine(pools: &Pools, found: &[Finding]) -> Option<Finding> {
    let cgroups = pools.history.cgroups.iter();
    let mut waits: Vec<_> =
        cgroups.filter_map(|it| Some((it, it.last.stuck.as_deref()?))).collect();
    waits.sort_by_key(|(_, wait)| Reverse(wait.oldest));
    let is_flushing = pools.history.disks.iter().any(|disk| {
        disk.busy.over(Horizon::Lasting) >= FLUSHING.0
            && disk.writes.bytes.over(Horizon::Now) >= FLUSHING.1.0 as f64
    });
    let is_hang = |(_, wait): &&(&CgroupHistory, &Stuck)| {
        let may_be_a_sync = is_flushing && cause(wait) == WaitCause::Unknown;
        wait.oldest >= if may_be_a_sync { LONGEST_SYNC } else { STUCK }
    };
    let &(cgroup, oldest) = waits.iter().find(is_hang)?;
    let is_slow_disk =
        |it: &Finding| it.severity > Severity::Info && it.kind.family() == Family::Disk;
    if found.iter().any(is_slow_disk) || thrash::explains_stalls(pools, found) {
        return None;
    }

    let hangs_a_daemon = waits.iter().filter(is_hang).any(|(cgroup, _)| cgroup.daemon().is_some());
    let severity = if hangs_a_daemon { Severity::Critical } else { Severity::Warning };
    let facts = Facts::Stuck {
        threads: waits.iter().map(|(_, wait)| wait.threads).sum(),
        oldest: victim(cgroup, oldest),
        cause: cause(oldest),
    };
    Some(Finding::new(Kind::TasksStuck, severity, Blame::default(), by_workload(&waits), facts))
}

/// `waits` has the oldest first, and a workload's oldest stands for those of its other cgroups.
fn by_workload(waits: &[(&CgroupHistory, &Stuck)]) -> Vec<Victim> {
    let (mut victims, mut indices) = (Vec::<Victim>::new(), std::collections::BTreeMap::new());
    for &(cgroup, wait) in waits {
        let index = *indices.entry(cgroup.workload()).or_insert(victims.len());
        match victims.get_mut(index) {
            Some(Victim { harm: Harm::Stuck { threads, .. }, .. }) => *threads += wait.threads,
            _ => victims.push(victim(cgroup, wait)),
        }
    }
    victims
}

fn victim(cgroup: &CgroupHistory, wait: &Stuck) -> Victim {
    let harm = Harm::Stuck { threads: wait.threads, oldest: wait.oldest, site: wait.site.clone() };
    Victim::new(cgroup, harm)
}

fn cause(wait: &Stuck) -> WaitCause {
    let site = wait.site.as_deref().unwrap_or_default();
    let known = SITES.iter().find(|(names, _)| names.iter().any(|name| site.contains(name)));
    known.map_or(WaitCause::Unknown, |(_, cause)| *cause)
}
