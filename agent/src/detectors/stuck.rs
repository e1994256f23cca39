//! `tasks_stuck`: threads do not come back from D state, as under a dead mount, a
//! frozen filesystem or a hung device. There are victims, but no culprit.

use std::time::Duration;

use super::{Finding, Kind, Severity, Victim, blame::LISTED, memory::thrash};
use crate::{
    history::{History, Horizon},
    sample::{Stuck, units::Roughly},
};

/// A snapshot freezes a filesystem for a few seconds.
const STUCK: Duration = Duration::from_secs(20);

/// Syncing gigabytes to a working disk is one long wait too. This is when the
/// kernel's own hung-task check speaks up.
const LONGEST_SYNC: Duration = Duration::from_secs(120);

const UNKNOWN_CAUSE: &str = "Find the volume that the victims share, and bring its server or device back. They cannot be killed until it answers.";

pub fn detect(history: &History, found: &[Finding]) -> Option<Finding> {
    let parts =
        history.cgroups.iter().filter_map(|part| Some((part, part.cgroup.stuck.as_deref()?)));
    let mut stuck: Vec<_> = parts.collect();
    stuck.sort_by_key(|(_, stuck)| std::cmp::Reverse(stuck.oldest));
    let is_flushing = history.disks.iter().any(|disk| {
        disk.busy.over(Horizon::Lasting) >= 0.5 && disk.writes.bytes.over(Horizon::Now) >= 1e6
    });
    let is_stuck = |wait: &Stuck| {
        let may_be_a_sync =
            is_flushing && advice(wait.site.as_deref().unwrap_or_default()) == UNKNOWN_CAUSE;
        wait.oldest >= if may_be_a_sync { LONGEST_SYNC } else { STUCK }
    };
    let &(first, oldest) = stuck.iter().find(|(_, wait)| is_stuck(wait))?;
    let is_slow_disk = |finding: &Finding| {
        finding.severity > Severity::Info && finding.kind.is_akin_to(Kind::IoSaturation)
    };
    if found.iter().any(is_slow_disk) || thrash::explains_stalls(history, found) {
        return None;
    }

    let daemon =
        stuck.iter().filter(|(_, wait)| is_stuck(wait)).find_map(|(part, _)| part.daemon());
    let threads = stuck.iter().fold(0, |sum: u64, (_, stuck)| sum.saturating_add(stuck.threads.0));
    let site = oldest.site.as_ref().map(|site| format!(" in {site}")).unwrap_or_default();
    let among = daemon.map(|name| format!(", {name} among them")).unwrap_or_default();
    let threads =
        if threads == 1 { "1 thread is".to_owned() } else { format!("{threads} threads are") };
    // A workload's oldest wait comes first, and stands for those of its other cgroups.
    let mut victims = Vec::<Victim>::new();
    for (part, stuck) in &stuck {
        let threads = stuck.threads.0 as f64;
        if let Some(known) = victims.iter_mut().find(|victim| victim.workload == *part.workload()) {
            known.stalled += threads;
        } else if victims.len() < LISTED {
            victims.push(Victim {
                workload: part.workload().clone(),
                stalled: threads,
                wait_site: stuck.site.clone(),
                oldest_wait: Some(stuck.oldest),
            });
        }
    }
    Some(Finding {
        kind: Kind::TasksStuck,
        severity: if daemon.is_some() { Severity::Critical } else { Severity::Warning },
        time_to_stall: None,
        culprit: None,
        contributors: Vec::new(),
        victims,
        summary: format!(
            "{threads} stuck in D state{among}; the oldest, of {}, has waited {}{site}.",
            first.workload(),
            Roughly(oldest.oldest)
        ),
        advice: advice(oldest.site.as_deref().unwrap_or_default()).to_owned(),
    })
}

fn advice(site: &str) -> &'static str {
    if ["rpc", "nfs", "cifs", "smb", "ceph", "fuse", "request_wait_answer"]
        .iter()
        .any(|name| site.contains(name))
    {
        "Bring the mount's server or FUSE daemon back. Killing or moving the victims does not mend the mount."
    } else if ["percpu_rwsem", "sb_start"].iter().any(|name| site.contains(name)) {
        "A filesystem is probably frozen: finish or cancel its snapshot, or thaw it with fsfreeze --unfreeze."
    } else {
        UNKNOWN_CAUSE
    }
}
