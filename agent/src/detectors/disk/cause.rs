//! Who makes a disk slow.

use std::time::Duration;

use crate::{
    detectors::{Contributor, blame::Blame},
    history::{CgroupHistory, DiskLoad, History, Horizon},
    sample::{Counter, units::Bytes},
};

/// Dirty pages that take this long to drain hold up every sync.
const LONG_DRAIN: Duration = Duration::from_millis(500);
const MUCH_DIRTY: Bytes = Bytes::mib(32);

/// Fewer requests in flight than this fill no queue. If they are slow, the disk is.
pub const DEEP: f64 = 3.0;

/// A workload with fewer in flight hardly uses a disk.
const IN_USE: f64 = 0.3;

/// Without probes, about this share of a disk's load is traced to an owner: counts are read
/// a little late, and a sweep takes some ticks to find all who wait.
const SEEN: f64 = 0.7;

pub struct Cause {
    pub blame: Blame,
    /// What is dirty and how long it takes to drain, if that is what fills the queue.
    pub backlog: Option<(Bytes, Duration)>,
}

impl Cause {
    pub fn of(history: &History, disk: &DiskLoad) -> Self {
        let writers = writers(history, disk);
        let backlog = backlog(&writers, disk);
        let blame = match backlog {
            Some(_) => Blame::of(writers.iter().map(|&part| (part, dirty(part).0 as f64)), 0.0),
            None => who_fills_the_queue(history, disk),
        };
        Self { blame, backlog }
    }

    pub fn includes(&self, part: &CgroupHistory, disk: &DiskLoad) -> bool {
        let is_major =
            |other: &Contributor| other.workload == *part.workload() && other.share >= 0.1;
        self.blame.culprit.as_ref() == Some(part.workload())
            || self.blame.contributors.iter().any(is_major)
            // On v1 the root owns all writeback, so a writer shows only by its dirty pages.
            || (is_mostly_writes(disk) && dirty(part) >= MUCH_DIRTY * 0.25)
    }
}

/// All but those that are known to queue for another disk now.
pub fn users<'a>(
    history: &'a History,
    disk: &'a DiskLoad,
) -> impl Iterator<Item = &'a CgroupHistory> {
    history.cgroups.iter().filter(|part| may_use(part, disk) || queued(part) < IN_USE)
}

pub fn is_probed(part: &CgroupHistory) -> bool {
    part.cgroup.counters.get(Counter::BlockTime).is_some()
}

/// Requests a second.
pub fn completed(part: &CgroupHistory) -> f64 {
    let counter = if is_probed(part) { Counter::BlockRequests } else { Counter::DiskOperations };
    part.rate(counter, Horizon::Now)
}

/// Requests in flight. Without probes, a waiting thread stands for one.
pub fn queued(part: &CgroupHistory) -> f64 {
    part.rate(if is_probed(part) { Counter::BlockTime } else { Counter::WaitUnknown }, Horizon::Now)
}

fn may_use(part: &CgroupHistory, disk: &DiskLoad) -> bool {
    part.cgroup.disk.as_deref().is_none_or(|name| *name == disk.last.name)
}

/// Throttling holds a backlog near its limit, from where it swings widely.
fn dirty(part: &CgroupHistory) -> Bytes {
    part.own.dirty.max(Bytes(part.dirty.over(Horizon::Lasting) as u64))
}

/// Those whose dirty pages may be bound for this disk, and not for another or for NFS.
fn writers<'a>(history: &'a History, disk: &'a DiskLoad) -> Vec<&'a CgroupHistory> {
    let here = || history.cgroups.iter().filter(|part| may_use(part, disk));
    let in_flight = |part: &CgroupHistory| part.rate(Counter::BlockTime, Horizon::Lasting);
    let owned: f64 = here().filter(|part| part.parent.is_some()).map(in_flight).sum();
    // On v1 the root owns all writeback, and without probes no owner is known.
    match owned > history.cgroups.first().map_or(0.0, in_flight) {
        true => here().filter(|part| in_flight(part) >= IN_USE).collect(),
        false => users(history, disk).collect(),
    }
}

fn backlog(writers: &[&CgroupHistory], disk: &DiskLoad) -> Option<(Bytes, Duration)> {
    let dirty: Bytes = writers.iter().map(|part| dirty(part)).sum();
    let drain =
        Duration::try_from_secs_f64(dirty.0 as f64 / disk.writes.bytes.over(Horizon::Now)).ok()?;
    (is_mostly_writes(disk) && drain >= LONG_DRAIN && dirty >= MUCH_DIRTY).then_some((dirty, drain))
}

fn is_mostly_writes(disk: &DiskLoad) -> bool {
    disk.writes.queue.over(Horizon::Now) > disk.reads.queue.over(Horizon::Now)
}

/// By time in the queue where the probes measure it, and otherwise by requests.
fn who_fills_the_queue(history: &History, disk: &DiskLoad) -> Blame {
    let requests = disk.reads.requests.over(Horizon::Now) + disk.writes.requests.over(Horizon::Now);
    // A workload's figures cover all disks. One that does far more than this disk
    // could is busy elsewhere.
    let here = || users(history, disk).filter(|part| completed(part) <= 3.0 * requests);
    let (amount, total): (fn(&CgroupHistory) -> f64, _) = if history.cgroups.iter().any(is_probed) {
        (queued, 0.0)
    } else if here().map(completed).sum::<f64>() >= requests * 0.1 {
        (completed, requests * SEEN)
    } else {
        // Some kernels count no requests on v1 unless a throttle is set. Asynchronous IO
        // is then nobody's.
        (queued, disk.queue() * SEEN)
    };
    // Such as etcd, whose syncs are all that a failing disk is asked for.
    let suspects = || here().filter(|part| part.daemon().is_none() || queued(part) >= DEEP);
    let unexplained = total.max(here().map(amount).sum()) - suspects().map(amount).sum::<f64>();
    Blame::of(suspects().map(|part| (part, amount(part))), unexplained.max(0.0))
}
