//! What each cgroup does on one disk, by the best measure that the samples have.
//!
//! The probes time each request and know its owner. Without them there are counts of requests,
//! and on some cgroup v1 kernels only the threads that wait. Callers need not know which.

use super::{cgroup::CgroupHistory, disk::DiskHistory, node::History, rates::Horizon};
use crate::sample::{Counter, units::Bytes};

/// A cgroup with fewer requests in flight hardly uses a disk. A guess.
const IN_USE: f64 = 0.3;

/// A cgroup that spends less of its time on block requests waits for something else, such as an
/// NFS server. A guess.
const ANY_USE: f64 = 0.02;

/// Without probes, about this share of a disk's load is traced to an owner: counts are read a
/// little late, and finding all waiting threads takes some ticks. A guess.
const TRACED_WITHOUT_PROBES: f64 = 0.7;

/// Counts of requests are usable if they explain this share of the disk's. Some v1 kernels count
/// none unless a throttle is set. A guess.
const COUNTED: f64 = 0.1;

/// Where it is not known which disks a cgroup uses, one with this many times the slow disks'
/// requests is busy on another. A guess.
const BUSY_ELSEWHERE: f64 = 3.0;

#[derive(Clone, Copy)]
pub struct DiskUse<'a> {
    history: &'a History,
    pub disk: &'a DiskHistory,
}

impl<'a> DiskUse<'a> {
    pub fn new(history: &'a History, disk: &'a DiskHistory) -> Self {
        Self { history, disk }
    }

    /// All cgroups but those that are known to queue for another disk now.
    pub fn users(self) -> impl Iterator<Item = &'a CgroupHistory> {
        self.history
            .cgroups
            .iter()
            .filter(move |it| self.may_use(it) || self.in_flight(it) < IN_USE)
    }

    /// The cgroups whose dirty pages may be bound for this disk, and not for another or for NFS.
    pub fn writers(self) -> Vec<&'a CgroupHistory> {
        let here = || self.history.cgroups.iter().filter(|it| self.may_use(it));
        let in_flight = |it: &CgroupHistory| it.stalls.rate(Counter::BlockTime, Horizon::Lasting);
        let owned: f64 = here().filter(|it| !it.is_root()).map(in_flight).sum();
        // On v1 the root owns all writeback, and without probes no owner is known.
        match owned > self.history.cgroups.first().map_or(0.0, in_flight) {
            true => here().filter(|it| in_flight(it) >= IN_USE).collect(),
            false => self.users().collect(),
        }
    }

    /// Each user's part of the disk's load, and the whole load in the same unit.
    pub fn loads(self) -> (Vec<(&'a CgroupHistory, f64)>, f64) {
        // An array spreads a workload's requests over disks that are all about as slow.
        let alike = self.history.disks.iter().filter(|it| it.latency() * 2 >= self.disk.latency());
        let most = BUSY_ELSEWHERE * alike.map(DiskHistory::requests).sum::<f64>();
        let here = || self.users().filter(|it| self.requests(it) * self.share(it) <= most);
        let by = |measure: &dyn Fn(&CgroupHistory) -> f64, expected: f64| {
            let loads: Vec<_> = here().map(|it| (it, measure(it) * self.share(it))).collect();
            let traced: f64 = loads.iter().map(|(_, load)| load).sum();
            (loads, traced.max(expected))
        };
        let owned = |(loads, total): &(Vec<(&CgroupHistory, f64)>, f64)| {
            loads.iter().filter(|(it, _)| !it.is_root()).map(|(_, load)| load / total).sum::<f64>()
        };
        let counted = |it: &CgroupHistory| it.stalls.rate(Counter::DiskOperations, Horizon::Now);
        let counts = by(&counted, self.disk.requests() * TRACED_WITHOUT_PROBES);
        if self.history.cgroups.iter().any(is_timed) {
            // RAID 5 and 6, and dm-crypt on some kernels, pass writes down as the root's.
            let times = by(&|it| self.in_flight(it), 0.0);
            return if owned(&times) < 0.5 && owned(&counts) > 0.5 { counts } else { times };
        }
        match owned(&counts) >= COUNTED {
            true => counts,
            false => by(&|it| self.in_flight(it), self.disk.queue() * TRACED_WITHOUT_PROBES),
        }
    }

    /// Its completed requests a second, on all disks.
    pub fn requests(self, cgroup: &CgroupHistory) -> f64 {
        let counter =
            if is_timed(cgroup) { Counter::BlockRequests } else { Counter::DiskOperations };
        cgroup.stalls.rate(counter, Horizon::Now)
    }

    /// Its requests in flight, on all disks. Without probes, a waiting thread stands for one.
    pub fn in_flight(self, cgroup: &CgroupHistory) -> f64 {
        let counter = if is_timed(cgroup) { Counter::BlockTime } else { Counter::WaitUnknown };
        cgroup.stalls.rate(counter, Horizon::Now)
    }

    /// Whether its waits are known to be for something other than a disk.
    pub fn waits_elsewhere(self, cgroup: &CgroupHistory) -> bool {
        let share = |counter| cgroup.stalls.rate(counter, Horizon::Lasting);
        is_timed(cgroup) && share(Counter::BlockTime) + share(Counter::WaitIo) < ANY_USE
    }

    /// Its dirty bytes. Under the kernel's dirty throttling they swing widely from one reading
    /// to the next, so a dip counts for no less than their recent mean.
    pub fn dirty(self, cgroup: &CgroupHistory) -> Bytes {
        cgroup.own.dirty.max(Bytes(cgroup.dirty.over(Horizon::Lasting) as u64))
    }

    fn may_use(self, cgroup: &CgroupHistory) -> bool {
        self.share(cgroup) > 0.0
    }

    /// The share of its latest requests that went to this disk; 1 if that is not known.
    fn share(self, cgroup: &CgroupHistory) -> f64 {
        let is_here = |name: &String| *name == self.disk.last.name;
        match (&cgroup.last.disk_shares, &cgroup.last.disk) {
            (Some(shares), _) => {
                shares.0.iter().find(|it| is_here(&it.0)).map_or(0.0, |it| it.1.into())
            }
            (None, main) => f64::from(main.as_deref().is_none_or(is_here)),
        }
    }
}

fn is_timed(cgroup: &CgroupHistory) -> bool {
    cgroup.last.counters.get(Counter::BlockTime).is_some()
}
