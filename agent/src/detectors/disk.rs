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

/// Dirty pages that take this long to drain throttle every writer.
const LONG_DRAIN: Duration = Duration::from_secs(1);

/// Shares of time. Being blocked throughout reaches the second after about 6 s.
const BLOCKED_NOW: f64 = 0.6;
const BLOCKED_LASTING: f64 = 0.3;

const MANY: usize = 3;

pub fn detect(history: &History, found: &[Finding]) -> Option<Finding> {
    let is_busy = |disk: &&DiskLoad| {
        disk.busy.over(Horizon::Now) >= BLOCKED_NOW
            && disk.busy.over(Horizon::Lasting) >= BLOCKED_LASTING
    };
    let disk = history.disks.iter().filter(is_busy).max_by_key(|disk| disk.latency())?;
    if disk.latency() < SLOW || thrash::explains_stalls(history, found) {
        return None;
    }

    let backlog = backlog(history, disk);
    let cause = |part: &Part| match backlog {
        Some(_) => part.own.dirty.0 as f64,
        None => queue_share(part),
    };
    let blame = Blame::of(history.parts.iter().map(|part| (part, cause(part))), 0.0);
    let is_behind_it = |part: &Part| {
        let is_major =
            |other: &super::Contributor| other.workload == *part.workload() && other.share >= 0.1;
        blame.culprit.as_ref() == Some(part.workload()) || blame.contributors.iter().any(is_major)
    };
    // Whoever fills the queue also waits in it, as the runtime does when it unpacks an image.
    let delayed =
        || history.parts.iter().skip(1).filter(|part| is_delayed(part) && !is_behind_it(part));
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
    let thrashes = |culprit: &&_| {
        (0..history.parts.len()).any(|index| {
            history.parts[index].workload() == *culprit && limit::is_thrashing(history, index)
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

/// What is dirty and how long it takes to drain, if that is what fills the queue.
fn backlog(history: &History, disk: &DiskLoad) -> Option<(Bytes, Duration)> {
    let dirty = history.memory?.holdings.dirty;
    let drain =
        Duration::try_from_secs_f64(dirty.0 as f64 / disk.writes.bytes.over(Horizon::Now)).ok()?;
    let is_mostly_writes =
        disk.writes.queue.over(Horizon::Now) > disk.reads.queue.over(Horizon::Now);
    (is_mostly_writes && drain >= LONG_DRAIN && dirty >= Bytes::mib(32)).then_some((dirty, drain))
}

/// Time in the queue where the probes measure it, and otherwise requests.
fn queue_share(part: &Part) -> f64 {
    let is_probed = part.cgroup.counters.get(Counter::BlockTime).is_some();
    part.rate(if is_probed { Counter::BlockTime } else { Counter::DiskOperations }, Horizon::Now)
}

fn is_delayed(part: &Part) -> bool {
    let (time, requests) = (
        part.rate(Counter::BlockTime, Horizon::Now),
        part.rate(Counter::BlockRequests, Horizon::Now),
    );
    // Such as etcd, which is always waiting for some sync on a healthy disk of its own.
    let is_served_well = requests >= 20.0 && time / requests < SLOW.as_secs_f64() / 4.0;
    part.blocked.over(Horizon::Now) >= BLOCKED_NOW
        && part.blocked.over(Horizon::Lasting) >= BLOCKED_LASTING
        && !is_served_well
}
