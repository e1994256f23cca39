//! A slow disk is delaying the node's daemons, or many bystanders. By its cause this
//! is `limit_thrash`, `writeback_backlog` or `io_saturation`.

mod cause;

use std::time::Duration;

use cause::{Cause, completed, is_probed, queued, users};

use super::{
    Finding, Kind, Severity,
    blame::rank,
    memory::{limit, thrash},
};
use crate::{
    history::{CgroupHistory, DiskLoad, History, Horizon},
    sample::{Counter, units::Roughly},
};

/// A busy disk with a deep queue is fine as long as it answers this fast.
const SLOW: Duration = Duration::from_millis(100);

/// A daemon's work is a few requests in a row, so at this latency it is a second late.
const VERY_SLOW: Duration = Duration::from_millis(250);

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
    let cause = Cause::of(history, disk);
    // Whoever fills the queue also waits in it, as the runtime does when it unpacks an image.
    let is_victim = |part: &&CgroupHistory| {
        part.parent.is_some() && is_delayed(part) && !cause.includes(part, disk)
    };
    let delayed = || users(history, disk).filter(is_victim);
    let daemon = delayed().find_map(CgroupHistory::daemon);
    let harmed = rank(delayed().map(|part| (part, part.blocked.over(Horizon::Now))));
    let severity = match daemon {
        Some(_) if disk.latency() >= VERY_SLOW => Severity::Critical,
        Some(_) => Severity::Warning,
        None if harmed.len() >= MANY => Severity::Warning,
        None => return None,
    };

    let Cause { blame, backlog } = cause;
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
        (0..history.cgroups.len()).any(|index| {
            history.cgroups[index].workload() == *culprit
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
        (None, None) if blame.culprit.is_none() && disk.queue() < cause::DEEP => (
            Kind::IoSaturation,
            format!("Although little is asked of it, {effect}."),
            "Check the disk's health, and its burst credits or IOPS cap.".to_owned(),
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

fn is_delayed(part: &CgroupHistory) -> bool {
    // Such as etcd, which is always waiting for some sync on a healthy disk of its own.
    let is_served_well =
        completed(part) >= 20.0 && queued(part) / completed(part) < SLOW.as_secs_f64() / 4.0;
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
