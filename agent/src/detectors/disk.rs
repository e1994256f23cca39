//! A slow disk is delaying the node's daemons, or many bystanders. By its cause this is
//! `memory_thrash`, `limit_thrash`, `writeback_backlog` or `io_saturation`.
//!
//! The thresholds were set on the lab's `iops-cap`, `writeback` and `limit-thrash`, against its
//! quiet `deep-queue`, `backup` and `io-on-own-disk`, unless they say that they are a guess.

use std::time::Duration;

use super::{
    blame::Blame,
    finding::{DiskCause, Facts, Finding, Severity},
    limit, thrash,
    victims::{MANY, ranked},
};
use crate::{
    history::{CgroupHistory, DiskUse, History, Horizon, Rate},
    kinds::Kind,
    pools::{Pools, recent_growth},
    sample::{Counter, units::Bytes},
};

/// A busy disk with a deep queue is fine as long as it answers this fast.
const SLOW: Duration = Duration::from_millis(100);

/// A daemon's work is a few requests in a row, so at this latency it is a second late.
const VERY_SLOW: Duration = Duration::from_millis(250);

/// Shares of time in which a disk is busy, or a workload blocked. Being so throughout reaches
/// the second after about 5 s.
const BUSY_NOW: f64 = 0.6;
const BUSY_LASTING: f64 = 0.25;

/// Dirty pages hold up every sync once there are this many, and they take this long to drain.
const MUCH_DIRTY: Bytes = Bytes::mib(32);
const LONG_DRAIN: Duration = Duration::from_millis(500);

/// A workload with this many dirty bytes is one of the writers. A guess.
const WRITERS_DIRTY: Bytes = Bytes::mib(8);

/// Fewer requests in flight than this fill no queue. If they are slow, the device is. A guess.
const DEEP: f64 = 3.0;

/// A workload with this share of the load waits in a queue of its own making. A guess.
const PART_OF_THE_CAUSE: f64 = 0.1;

/// Workloads that thrash are the cause together if each has this share of the largest one's load.
/// A guess.
const JOINTLY: f64 = 0.25;

/// A workload that completes this many requests a second, each this fast, waits for some other
/// disk than the slow one. Both are guesses.
const SERVED_WELL: (f64, Duration) = (20.0, Duration::from_millis(25));

pub fn detect(pools: &Pools, found: &[Finding]) -> Vec<Finding> {
    let history = pools.history;
    let slow = history.disks.iter().filter(|disk| is_busy(disk.busy) && disk.latency() >= SLOW);
    let mut findings: Vec<_> =
        slow.filter_map(|disk| examine(pools, DiskUse::new(history, disk))).collect();
    if !findings.is_empty() && thrash::explains_stalls(pools, found) {
        findings.clear();
    }
    findings
}

fn is_busy(share: Rate) -> bool {
    share.over(Horizon::Now) >= BUSY_NOW && share.over(Horizon::Lasting) >= BUSY_LASTING
}

fn examine(pools: &Pools, usage: DiskUse) -> Option<Finding> {
    let history = pools.history;
    let cause = swapping(pools, usage).or_else(|| backlog(history, usage));
    let (cause, blame) = cause.unwrap_or_else(|| queue(history, usage));
    // Whoever fills the queue also waits in it, as the runtime does when it unpacks an image.
    // Writeback often has no known owner, and then a writer shows only by its dirty pages.
    let is_cause = |cgroup: &CgroupHistory| {
        blame.share_of(cgroup.workload()) >= PART_OF_THE_CAUSE
            || (usage.disk.is_mostly_writes() && usage.dirty(cgroup) >= WRITERS_DIRTY)
    };
    let delayed =
        usage.users().filter(|it| !it.is_root() && is_delayed(usage, it) && !is_cause(it));
    let is_start_up = cause == DiskCause::Requests && is_start_up(history, usage);
    let delayed = delayed.filter(|it| !(is_start_up && it.is_young(history.at)));
    let victims = ranked(delayed.map(|it| (it, it.stalls.blocked.over(Horizon::Now))));
    let latency = usage.disk.latency();
    let severity = match victims.iter().any(|victim| victim.daemon.is_some()) {
        true if latency >= VERY_SLOW => Severity::Critical,
        false if victims.len() < MANY => return None,
        _ => Severity::Warning,
    };
    let kind = match cause {
        DiskCause::Swapping => Kind::MemoryThrash,
        DiskCause::Backlog { .. } => Kind::WritebackBacklog,
        DiskCause::LimitThrash(_) => Kind::LimitThrash,
        DiskCause::Requests | DiskCause::Device => Kind::IoSaturation,
    };
    let disk = usage.disk.last.name.clone();
    let facts = Facts::SlowDisk { disk, latency, delayed: victims.len(), cause };
    Some(Finding::new(kind, severity, blame, victims, facts))
}

/// `None` unless the disk's load is writes, and at least half of those are to swap. The cause is
/// then whoever took the memory.
fn swapping(pools: &Pools, usage: DiskUse) -> Option<(DiskCause, Blame)> {
    let (history, disk) = (pools.history, usage.disk);
    let is_swapping = disk.is_mostly_writes()
        && history.swaps.iter().any(|area| area.disks.contains(&disk.last.name))
        && history.swapping_out.over(Horizon::Lasting) * 2.0
            > disk.writes.bytes.over(Horizon::Lasting);
    let growth = recent_growth(pools.memory.first().filter(|_| is_swapping)?);
    Some((DiskCause::Swapping, Blame::of_growth(history, &growth)))
}

/// `None` unless it is dirty pages that fill the queue.
fn backlog(history: &History, usage: DiskUse) -> Option<(DiskCause, Blame)> {
    let writers = usage.writers();
    let dirty: Bytes = writers.iter().map(|writer| usage.dirty(writer)).sum();
    let written = usage.disk.writes.bytes.over(Horizon::Now);
    let drain = Duration::try_from_secs_f64(dirty.0 as f64 / written).ok()?;
    let amounts = writers.iter().map(|&writer| (writer, usage.dirty(writer).0 as f64));
    (usage.disk.is_mostly_writes() && drain >= LONG_DRAIN && dirty >= MUCH_DIRTY)
        .then(|| (DiskCause::Backlog { dirty, drain }, Blame::of(history, amounts, 0.0)))
}

fn queue(history: &History, usage: DiskUse) -> (DiskCause, Blame) {
    let (mut loads, total) = usage.loads();
    // On a failing disk, etcd's syncs may be all the load there is. They are not the cause.
    loads.retain(|(cgroup, _)| cgroup.daemon().is_none() || usage.in_flight(cgroup) >= DEEP);
    let unowned = total - loads.iter().map(|(_, load)| load).sum::<f64>();
    let mut blame = Blame::of(history, loads, unowned.max(0.0));

    // The disk has already shown that the trouble lasts, so the thrash need not.
    let thrashing = limit::thrashing(history, Horizon::Now).filter(|it| it.stalls.is_paging_in());
    let thrashing: Vec<_> = thrashing.map(CgroupHistory::workload).collect();
    let thrashers = || blame.shares.iter().filter(|it| thrashing.contains(&&it.suspect.workload));
    if thrashers().map(|it| it.share).sum::<f64>() > 0.5 {
        let largest = thrashers().next().map_or(0.0, |it| it.share);
        let named = thrashers().filter(|it| it.share >= largest * JOINTLY);
        let named: Vec<_> = named.map(|it| it.suspect.workload.clone()).collect();
        blame.is_joint = named.len() > 1;
        return (DiskCause::LimitThrash(named), blame);
    }
    let is_shallow = blame.culprit().is_none() && usage.disk.queue() < DEEP;
    (if is_shallow { DiskCause::Device } else { DiskCause::Requests }, blame)
}

/// Whether most of the load is new workloads that read their programs in, as all do at boot. That
/// ends by itself.
fn is_start_up(history: &History, usage: DiskUse) -> bool {
    let is_loading = |cgroup: &CgroupHistory| {
        let faults = cgroup.stalls.rate(Counter::MajorFaults, Horizon::Now) >= 1.0;
        cgroup.is_young(history.at)
            && !cgroup.last.is_at_limit()
            && (faults || usage.in_flight(cgroup) < DEEP)
    };
    let (loads, _) = usage.loads();
    let sum = |counts: bool| -> f64 {
        loads.iter().filter(|(it, _)| is_loading(it) == counts).map(|(_, load)| load).sum()
    };
    !usage.disk.is_mostly_writes() && sum(true) > sum(false)
}

fn is_delayed(usage: DiskUse, cgroup: &CgroupHistory) -> bool {
    // Such as etcd, which is always waiting for some sync on a healthy disk of its own.
    let (requests, (many, fast)) = (usage.requests(cgroup), SERVED_WELL);
    let is_served_well =
        requests >= many && usage.in_flight(cgroup) / requests < fast.as_secs_f64();
    is_busy(cgroup.stalls.blocked) && !is_served_well && !usage.waits_elsewhere(cgroup)
}
