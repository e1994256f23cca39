//! What is wrong, in one sentence with its figures.

use super::phrases::{counted, listed, percent, pool, set_aside, sole_suspect, subject};
use crate::{
    detectors::{DiskCause, Facts, Finding, Growth, Harm, Severity, Trend},
    incidents::Incident,
    sample::units::{Quantity, Roughly},
};

pub fn summary(incident: &Incident) -> String {
    let Some(finding) = &incident.finding else { return stopped(incident) };
    let who = |nobody: &str| subject(incident).unwrap_or(nobody.to_owned());
    match &finding.facts {
        Facts::Trend(facts) => trend(incident, facts),
        Facts::Exhausted { scope, capacity, headroom, took } => format!(
            "{} has room for only {headroom} of its {capacity}, after {} took {took}.",
            pool(scope),
            who("something")
        ),
        Facts::Undersized { scope, capacity, headroom, peak, is_proven } => {
            let trouble = match (is_proven, &incident.culprit) {
                (true, _) => format!(
                    "is too small for its workloads, and no leak is seen: their ordinary peaks have filled its {capacity} more than once"
                ),
                (false, Some(culprit)) => format!(
                    "no longer has room for its workloads' ordinary peaks, after {} grew",
                    culprit.workload
                ),
                (false, None) => "no longer has room for its workloads' ordinary peaks".to_owned(),
            };
            format!(
                "{} {trouble}. It has {headroom} of headroom now, and its use rises by up to {peak} at a peak.",
                pool(scope)
            )
        }
        Facts::Thrash { scope, stalled, paging_in, took, set_aside: purpose, spare } => {
            let who = purpose.map_or_else(|| who("something"), set_aside);
            let cause = took.map(|took| format!(" after {who} took {took}")).unwrap_or_default();
            let pool = pool(scope);
            let why = match spare {
                Some(spare) => {
                    format!("{cause}, although {pool} has {spare} free or in cache that looks idle")
                }
                None => format!(", because {pool} is out of memory{cause}"),
            };
            format!(
                "{} stalled, reading {paging_in} of evicted memory back in{why}.",
                workloads_are(*stalled)
            )
        }
        Facts::LimitThrash { paging_in } => {
            let trouble = match paging_in {
                Some(rate) => {
                    format!("is thrashing at its own memory limit, reading {rate} back in")
                }
                None => "is throttled above its own memory.high".to_owned(),
            };
            let harm = match incident.present.culprit.as_ref().and_then(|it| it.daemon.as_ref()) {
                Some(daemon) => format!("{daemon} runs in it, and the node needs that"),
                None => "no harm to others is seen".to_owned(),
            };
            format!("{} {trouble}; {harm}.", who("a workload"))
        }
        Facts::SlowDisk { disk, latency, delayed, cause } => {
            let waiting = daemon(finding).map_or(workloads_are(*delayed), |it| format!("{it} is"));
            let latency = latency.as_millis();
            let effect =
                format!("disk {disk} takes {latency} ms a request, and {waiting} waiting for it");
            let grower =
                subject(incident).map(|who| format!(" after {who} grew")).unwrap_or_default();
            let who = who("IO that no workload owns");
            match cause {
                DiskCause::Swapping => format!("memory is being swapped out{grower}; {effect}."),
                DiskCause::Backlog { dirty, drain } => format!(
                    "{who} writes faster than the disk: {dirty} is waiting and needs {} to drain; {effect}.",
                    Roughly(*drain)
                ),
                DiskCause::LimitThrash(thrashers) => {
                    let are = match thrashers.len() {
                        1 => "is thrashing at its own memory limit",
                        _ => "are thrashing at their own memory limits",
                    };
                    format!("{} {are}; {effect}.", listed(thrashers))
                }
                DiskCause::Requests => format!("{who} fills the queue; {effect}."),
                DiskCause::Device => format!("Although little is asked of it, {effect}."),
            }
        }
        Facts::Stuck { threads, oldest, .. } => {
            let are = if threads.0 == 1 { "is" } else { "are" };
            let among = daemon(finding).map(|it| format!(", {it} among them")).unwrap_or_default();
            let wait = match &oldest.harm {
                Harm::Stuck { oldest: waited, site, .. } => {
                    let site = site.as_ref().map(|site| format!(" in {site}")).unwrap_or_default();
                    format!(
                        "; the oldest, of {}, has waited {}{site}",
                        oldest.workload,
                        Roughly(*waited)
                    )
                }
                Harm::Stalled(_) => String::new(),
            };
            format!("{threads} {are} stuck in D state{among}{wait}.")
        }
        Facts::Starved { daemon, waiting, busy_cpus } => format!(
            "{daemon} waits for a CPU {} of the time, because of {}; {busy_cpus:.1} CPUs are busy.",
            percent(*waiting),
            who("something outside the known cgroups")
        ),
        Facts::Steal { share } => {
            format!("the hypervisor is taking {} of the node's CPU time.", percent(*share))
        }
    }
}

fn trend(incident: &Incident, trend: &Trend) -> String {
    let own = trend.culprit.filter(|_| sole_suspect(incident).is_some());
    let Growth { grown, rate: (rate, per) } = own.unwrap_or(trend.total);
    let growth = match trend.arrivals {
        Some(count) => format!(
            "new workloads keep arriving: with {count} of them, use has grown by {grown}, at {rate}/{per}"
        ),
        None => format!(
            "{} has grown by {grown} and is still growing at {rate}/{per}",
            trend
                .set_aside
                .map(set_aside)
                .or_else(|| subject(incident))
                .unwrap_or("the workloads' use".to_owned())
        ),
    };
    let (pool, headroom) = (pool(&trend.scope), trend.headroom);
    let peak = trend.peak.map(|(peak, time)| {
        let when =
            if time.is_zero() { "now".to_owned() } else { format!("in about {}", Roughly(time)) };
        format!(" An ordinary peak of {peak} would stall it {when}.")
    });
    let Some(time) = trend.time_to_stall else {
        if let Some(peak) = peak {
            return format!(
                "{growth}; its limit is too high for {pool}, which has {headroom} of headroom left.{peak}"
            );
        }
        let limit = if trend.is_only_throttled {
            "memory.high will slow it"
        } else {
            "a limit will stop it"
        };
        return format!("{growth}, but {limit} before {pool} runs short.");
    };
    if time.as_secs() == 0 {
        return format!("{growth}; {pool} has no room left.");
    }
    let range =
        trend.best_case.map(|best| format!(" (up to {best} if its warm cache proves cold)"));
    // What is set aside stops at the size that was asked for, which the agent does not know.
    let stalls = if trend.set_aside.is_some() { "at this pace would stall" } else { "stalls" };
    let left = match headroom {
        Quantity::Bytes(_) => {
            format!("{headroom} of headroom left{} and {stalls}", range.unwrap_or_default())
        }
        Quantity::Threads(_) => format!("room for {headroom} and runs out"),
    };
    let otherwise = trend.otherwise.map(|other| {
        let case = if other > time {
            "swap can take the growth"
        } else {
            "the memory that goes to swap is in use"
        };
        format!(", or in {} if {case}", Roughly(other))
    });
    let (otherwise, peak) = (otherwise.unwrap_or_default(), peak.unwrap_or_default());
    format!("{growth}; {pool} has {left} in about {}{otherwise}.{peak}", Roughly(time))
}

/// For an incident that is only held. It has no figure from the time of the trouble.
fn stopped(incident: &Incident) -> String {
    let present = &incident.present;
    let (row, who) = (incident.kind.row(), subject(incident));
    // Growth that never rose above `info` used up nothing that matters.
    let trouble = match row.forecast.is_some() && incident.severity == Severity::Info {
        true => format!("{} was growing", who.unwrap_or("the workloads' use".to_owned())),
        false => format!(
            "{}{}",
            row.past_title,
            who.map(|who| format!(" because of {who}")).unwrap_or_default()
        ),
    };
    let culprit = incident.culprit.as_ref().and_then(|_| match &present.culprit {
        None => Some(" The culprit has ended.".to_owned()),
        Some(state) if state.has_restarted => Some(" The culprit has been restarted.".to_owned()),
        Some(state) => {
            let memory = state.memory.filter(|_| row.is_about_memory)?;
            Some(format!(" The culprit holds {}.", memory.held()))
        }
    });
    let headroom = present
        .headroom
        .as_ref()
        .map(|(scope, headroom)| format!(" Now {} has room for {headroom}.", pool(scope)));
    format!(
        "{trouble}, but that was last seen {} ago.{}{}",
        Roughly(present.last_found),
        culprit.unwrap_or_default(),
        headroom.unwrap_or_default()
    )
}

fn daemon(finding: &Finding) -> Option<&str> {
    finding.victims.iter().find_map(|victim| victim.daemon.as_deref())
}

fn workloads_are(count: usize) -> String {
    format!("{} {}", counted(count, "workload"), if count == 1 { "is" } else { "are" })
}
