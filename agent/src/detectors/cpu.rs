//! `cpu_starvation`: the node's daemons cannot get a CPU. High load alone is no harm.

use super::{
    blame::Blame,
    finding::{Facts, Finding, Severity},
    thrash,
    victims::ranked,
};
use crate::{
    history::{CgroupHistory, Horizon},
    kinds::Kind,
    pools::Pools,
    sample::Counter,
};

/// Shares of time spent waiting for a CPU. A starved daemon also waits for its starved helpers,
/// which counts as sleep, so the share stays well below one. Set on the lab's `cpu-starvation`.
const STARVED_NOW: f64 = 0.5;
const STARVED_LASTING: f64 = 0.2;

/// A busy daemon that shares the CPUs with a build waits a lot too, but it gets to run. A starved
/// one waits this many times as long as it runs. Set against the lab's quiet `build`.
const WAIT_PER_RUN: f64 = 10.0;

/// Where it is not known how much a daemon runs, it must wait for this share of its time. A guess.
const ALWAYS: f64 = 0.9;

/// Shares of CPU time that the hypervisor takes. Both are guesses.
const STOLEN_FOR_WARNING: f64 = 0.5;
const STOLEN_FOR_CRITICAL: f64 = 0.8;

pub fn detect(pools: &Pools, found: &[Finding]) -> Vec<Finding> {
    examine(pools, found).into_iter().collect()
}

fn examine(pools: &Pools, found: &[Finding]) -> Option<Finding> {
    let history = pools.history;
    let waiting = |cgroup: &CgroupHistory| cgroup.stalls.rate(Counter::RunDelay, Horizon::Now);
    // The run delay is measured on the daemon's own threads, so it counts in the root too.
    let starved = || history.cgroups.iter().filter(|it| it.last.daemon.is_some() && is_starved(it));
    let worst = starved().max_by(|a, b| waiting(a).total_cmp(&waiting(b)));
    // The lasting share reaches half of a steady one after about 10 s.
    let stolen = history.steal.over(Horizon::Now).min(history.steal.over(Horizon::Lasting) * 2.0);
    if (worst.is_none() && stolen < STOLEN_FOR_WARNING) || thrash::explains_stalls(pools, found) {
        return None;
    }

    let (blame, facts) = match worst.filter(|_| stolen < STOLEN_FOR_WARNING) {
        Some(worst) => {
            let cpus = || history.cgroups.iter().map(|it| (it, running(it)));
            let owned: f64 = cpus().map(|(_, cpus)| cpus).sum();
            let busy_cpus = owned.max(history.busy_cpus.unwrap_or(0.0).into());
            let daemon = worst.last.daemon.clone()?;
            let facts = Facts::Starved { daemon, waiting: waiting(worst), busy_cpus };
            (Blame::of(history, cpus(), busy_cpus - owned), facts)
        }
        None => (Blame::default(), Facts::Steal { share: history.steal.over(Horizon::Now) }),
    };
    let is_grave = worst.is_some() || stolen >= STOLEN_FOR_CRITICAL;
    let severity = if is_grave { Severity::Critical } else { Severity::Warning };
    let victims = ranked(starved().map(|cgroup| (cgroup, waiting(cgroup))));
    Some(Finding::new(Kind::CpuStarvation, severity, blame, victims, facts))
}

fn running(cgroup: &CgroupHistory) -> f64 {
    cgroup.stalls.rate(Counter::CpuTime, Horizon::Now)
}

fn is_starved(cgroup: &CgroupHistory) -> bool {
    let waiting = |horizon| cgroup.stalls.rate(Counter::RunDelay, horizon);
    let enough = match cgroup.last.counters.get(Counter::CpuTime) {
        Some(_) => STARVED_NOW.max(running(cgroup) * WAIT_PER_RUN),
        None => ALWAYS,
    };
    waiting(Horizon::Now) >= enough && waiting(Horizon::Lasting) >= STARVED_LASTING
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        history::History,
        sample::{Sample, units::Uptime},
    };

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
        examine(&Pools::of(&history, false), &[])
    }

    #[test]
    fn steal_counts_once_it_is_high_and_lasts() {
        assert_eq!((after(4, 0.9), after(60, 0.3)), (None, None));
        let finding = after(10, 0.9).unwrap();
        assert_eq!((finding.severity, finding.blame.culprit()), (Severity::Critical, None));
    }
}
