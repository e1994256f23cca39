//! `cpu_starvation`: the node's daemons cannot get a CPU. High load alone is no harm.

use super::{
    Finding, Kind, Severity,
    blame::{Blame, rank},
    memory::thrash,
};
use crate::{
    history::{CgroupHistory, History, Horizon},
    sample::Counter,
};

/// Shares of time spent waiting. A starved daemon also waits for its starved helpers,
/// which counts as sleep, so the share stays well below one.
const STARVED_NOW: f64 = 0.5;
const STARVED_LASTING: f64 = 0.2;

/// A busy daemon that shares the CPUs with a build waits a lot too, but it gets to run.
const WAIT_PER_RUN: f64 = 10.0;

/// Where it is not known how much a daemon runs, it must wait all but always.
const ALWAYS: f64 = 0.9;

/// Shares of CPU time that the hypervisor takes.
const STOLEN_FOR_WARNING: f64 = 0.5;
const STOLEN_FOR_CRITICAL: f64 = 0.8;

pub fn detect(history: &History, found: &[Finding]) -> Option<Finding> {
    let delay = |part: &CgroupHistory, horizon| part.rate(Counter::RunDelay, horizon);
    let is_starved = |part: &&CgroupHistory| {
        let enough = match part.cgroup.counters.get(Counter::CpuTime) {
            Some(_) => STARVED_NOW.max(part.rate(Counter::CpuTime, Horizon::Now) * WAIT_PER_RUN),
            None => ALWAYS,
        };
        delay(part, Horizon::Now) >= enough && delay(part, Horizon::Lasting) >= STARVED_LASTING
    };
    let starved =
        || history.cgroups.iter().filter(|part| part.cgroup.daemon.is_some()).filter(is_starved);
    let daemon = starved().find_map(|part| part.cgroup.daemon.as_deref());
    let stolen = history.steal.over(Horizon::Now).min(history.steal.over(Horizon::Lasting) * 2.0);
    if (daemon.is_none() && stolen < STOLEN_FOR_WARNING) || thrash::explains_stalls(history, found)
    {
        return None;
    }

    let harmed = rank(starved().map(|part| (part, delay(part, Horizon::Now))));
    let severity = if daemon.is_some() || stolen >= STOLEN_FOR_CRITICAL {
        Severity::Critical
    } else {
        Severity::Warning
    };
    let (blame, summary, advice);
    if let Some(daemon) = daemon.filter(|_| stolen < STOLEN_FOR_WARNING) {
        let burners =
            || history.cgroups.iter().map(|part| (part, part.rate(Counter::CpuTime, Horizon::Now)));
        let measured: f64 = burners().map(|(_, cores)| cores).sum();
        let cores = measured.max(history.busy_cpus.unwrap_or(0.0).into());
        blame = Blame::of(burners(), cores - measured);
        let who = blame.subject("something outside the known cgroups");
        summary = format!(
            "{daemon} waits for a CPU {:.0}% of the time, because of {who}; {cores:.1} CPUs are busy.",
            harmed[0].1 * 100.0
        );
        advice = format!(
            "Stop {who} or give it a CPU limit, then reserve CPU for the daemons (kubeReserved, or CPUWeight= under systemd)."
        );
    } else {
        blame = Blame::default();
        summary =
            format!("the hypervisor is taking {:.0}% of the node's CPU time.", stolen * 100.0);
        advice =
            "Check the instance's CPU credits and its host, and move workloads off it.".to_owned();
    }
    Some(blame.into_finding(Kind::CpuStarvation, severity, &harmed, summary, advice))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{Sample, units::Uptime};

    fn after(seconds: u64, steal: f32) -> Option<Finding> {
        let mut history = History::default();
        for second in 0..=seconds {
            history.record(&Sample {
                at: Uptime::from_secs(second),
                steal: Some(steal),
                cgroups: vec![Default::default()],
                ..Sample::default()
            });
        }
        detect(&history, &[])
    }

    #[test]
    fn steal_counts_once_it_is_high_and_lasts() {
        assert_eq!((after(4, 0.9), after(60, 0.3)), (None, None));
        let finding = after(10, 0.9).unwrap();
        assert_eq!((finding.severity, finding.culprit), (Severity::Critical, None));
    }
}
