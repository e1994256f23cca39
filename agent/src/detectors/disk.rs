//! A slow disk is delaying the node's daemons, or many bystanders. By its cause this
//! is `limit_thrash`, `writeback_backlog` or `io_saturation`.

use std::time::Duration;

use super::{
    Finding, Kind, Severity,
    blame::{Blame, rank},
    memory::{limit, thrash},
};
use crate::{
    history::{DiskLoad, History, Horizon, Part},
    sample::Counter,
    units::{Bytes, Roughly},
};

/// A busy disk with a deep queue is fine as long as it answers this fast.
const SLOW: Duration = Duration::from_millis(100);

/// A daemon's work is a few requests in a row, so at this latency it is a second late.
const VERY_SLOW: Duration = Duration::from_millis(250);

/// Dirty pages that take this long to drain hold up every sync.
const LONG_DRAIN: Duration = Duration::from_millis(500);
const MUCH_DIRTY: Bytes = Bytes::mib(32);

/// Shares of time. Being blocked throughout reaches the second after about 5 s.
const BLOCKED_NOW: f64 = 0.6;
const BLOCKED_LASTING: f64 = 0.25;

const MANY: usize = 3;

pub fn detect(history: &History, found: &[Finding]) -> Option<Finding> {
    let is_busy = |disk: &&DiskLoad| {
        disk.busy.over(Horizon::Now) >= BLOCKED_NOW
            && disk.busy.over(Horizon::Lasting) >= BLOCKED_LASTING
    };
    let slow = history.disks.iter().filter(is_busy).filter(|disk| disk.latency() >= SLOW);
    let findings = slow.filter_map(|disk| Some((examine(history, disk)?, disk.latency())));
    let (worst, _) = findings.max_by_key(|(finding, latency)| (finding.severity, *latency))?;
    (!thrash::explains_stalls(history, found)).then_some(worst)
}

fn examine(history: &History, disk: &DiskLoad) -> Option<Finding> {
    let backlog = backlog(history, disk);
    let blame = match backlog {
        Some(_) => Blame::of(users(history, disk).map(|part| (part, part.own.dirty.0 as f64)), 0.0),
        None => who_fills_the_queue(history, disk),
    };
    let is_behind_it = |part: &Part| {
        let is_major =
            |other: &super::Contributor| other.workload == *part.workload() && other.share >= 0.1;
        blame.culprit.as_ref() == Some(part.workload())
            || blame.contributors.iter().any(is_major)
            // On v1 the root owns all writeback, so a writer shows only by its dirty pages.
            || (is_mostly_writes(disk) && part.dirty.over(Horizon::Lasting) >= MUCH_DIRTY.0 as f64 / 4.0)
    };
    // Whoever fills the queue also waits in it, as the runtime does when it unpacks an image.
    let delayed = || {
        users(history, disk)
            .filter(|part| part.parent.is_some() && is_delayed(part) && !is_behind_it(part))
    };
    let daemon = delayed().find_map(Part::daemon);
    let harmed = rank(delayed().map(|part| (part, part.blocked.over(Horizon::Now))));
    let severity = match daemon {
        Some(_) if disk.latency() >= VERY_SLOW => Severity::Critical,
        Some(_) => Severity::Warning,
        None if harmed.len() >= MANY => Severity::Warning,
        None => return None,
    };

    let who = blame.subject("IO that no workload owns");
    let whom =
        daemon.map_or(format!("{} workloads are", harmed.len()), |name| format!("{name} is"));
    let effect = format!(
        "disk {} takes {} ms a request, and {whom} waiting for it",
        disk.last.name,
        disk.latency().as_millis()
    );
    // The disk has already shown that the trouble lasts.
    let thrashes = |culprit: &&_| {
        (0..history.parts.len()).any(|index| {
            history.parts[index].workload() == *culprit
                && limit::is_thrashing(history, index, Horizon::Now)
        })
    };
    let (kind, summary, advice) = match (backlog, blame.culprit.as_ref().filter(thrashes)) {
        (Some((dirty, drain)), _) => (
            Kind::WritebackBacklog,
            format!(
                "{who} writes faster than the disk: {dirty} is waiting and needs {} to drain; {effect}.",
                Roughly(drain)
            ),
            format!(
                "Stop or slow {who}, then lower vm.dirty_bytes or move its writes to a disk of their own."
            ),
        ),
        (None, Some(culprit)) => (
            Kind::LimitThrash,
            format!("{culprit} is thrashing at its own memory limit; {effect}."),
            limit::advice(culprit),
        ),
        (None, None) => (
            Kind::IoSaturation,
            format!("{who} fills the queue; {effect}."),
            format!(
                "Stop or throttle {who} (io.max), move it to a disk of its own, or raise the disk's IOPS."
            ),
        ),
    };
    Some(blame.into_finding(kind, severity, &harmed, summary, advice))
}

/// All but those that are known to queue for another disk now.
fn users<'a>(history: &'a History, disk: &'a DiskLoad) -> impl Iterator<Item = &'a Part> {
    history.parts.iter().filter(|part| {
        part.cgroup.disk.as_deref().is_none_or(|name| *name == disk.last.name)
            || part.rate(Counter::BlockTime, Horizon::Now) < BLOCKED_NOW / 2.0
    })
}

/// What is dirty and how long it takes to drain, if that is what fills the queue.
fn backlog(history: &History, disk: &DiskLoad) -> Option<(Bytes, Duration)> {
    // Throttling holds the backlog near its limit, from where it swings widely.
    let lasting =
        history.parts.iter().map(|part| Bytes(part.dirty.over(Horizon::Lasting) as u64)).sum();
    let dirty = history.memory?.holdings.dirty.max(lasting);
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
    if history.parts.iter().any(is_probed) {
        return Blame::of(
            here().map(|part| (part, part.rate(Counter::BlockTime, Horizon::Now))),
            0.0,
        );
    }
    let counted: f64 = here().map(completed).sum();
    if counted >= requests * 0.1 {
        // The root's requests are not counted, and the others are read a little late.
        return Blame::of(
            here().map(|part| (part, completed(part))),
            (requests * 0.7 - counted).max(0.0),
        );
    }
    // Some kernels count no requests on v1 unless a throttle is set. Then a waiting
    // thread stands for one request, and asynchronous IO is nobody's.
    let waiting = || here().map(|part| (part, part.rate(Counter::WaitUnknown, Horizon::Now)));
    let queue = disk.reads.queue.over(Horizon::Now) + disk.writes.queue.over(Horizon::Now);
    Blame::of(waiting(), (queue - waiting().map(|(_, threads)| threads).sum::<f64>()).max(0.0))
}

fn is_probed(part: &Part) -> bool {
    part.cgroup.counters.get(Counter::BlockTime).is_some()
}

/// Requests a second.
fn completed(part: &Part) -> f64 {
    part.rate(
        if is_probed(part) { Counter::BlockRequests } else { Counter::DiskOperations },
        Horizon::Now,
    )
}

fn is_delayed(part: &Part) -> bool {
    let in_queue = part.rate(Counter::BlockTime, Horizon::Now);
    // Such as etcd, which is always waiting for some sync on a healthy disk of its own.
    let is_served_well =
        completed(part) >= 20.0 && in_queue / completed(part) < SLOW.as_secs_f64() / 4.0;
    // Such as a thread on a dead NFS mount.
    let waits_elsewhere = is_probed(part)
        && part.rate(Counter::BlockTime, Horizon::Lasting)
            + part.rate(Counter::WaitIo, Horizon::Lasting)
            < 0.02;
    part.blocked.over(Horizon::Now) >= BLOCKED_NOW
        && part.blocked.over(Horizon::Lasting) >= BLOCKED_LASTING
        && !is_served_well
        && !waits_elsewhere
}
