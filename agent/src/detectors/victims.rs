//! Ranks the workloads that a cause harms.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    history::CgroupHistory,
    sample::{Workload, units::Threads},
};

/// Harm to this many workloads is harm to the node, even if no daemon is among them. A guess.
pub const MANY: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub workload: Arc<Workload>,
    /// The name of the node's daemon in it.
    pub daemon: Option<String>,
    pub harm: Harm,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Harm {
    /// The share of time that it is stalled.
    Stalled(f64),
    /// `site` is the kernel function that the oldest wait is in.
    Stuck { threads: Threads, oldest: Duration, site: Option<String> },
}

impl Victim {
    pub fn new(cgroup: &CgroupHistory, harm: Harm) -> Self {
        let daemon = cgroup.daemon().map(str::to_owned);
        Self { workload: cgroup.workload().clone(), daemon, harm }
    }

    /// A thread that is stuck is stalled all the time.
    pub fn stalled(&self) -> f64 {
        match self.harm {
            Harm::Stalled(share) => share,
            Harm::Stuck { .. } => 1.0,
        }
    }
}

/// Sums each cgroup's share of time stalled by workload, and puts the worst first.
pub fn ranked<'a>(shares: impl Iterator<Item = (&'a CgroupHistory, f64)>) -> Vec<Victim> {
    let mut sums = BTreeMap::<_, Victim>::new();
    for (cgroup, share) in shares.filter(|(_, share)| *share > 0.0) {
        let sum = sums.entry(cgroup.workload()).or_insert(Victim::new(cgroup, Harm::Stalled(0.0)));
        sum.harm = Harm::Stalled(sum.stalled() + share);
        sum.daemon = sum.daemon.take().or(cgroup.daemon().map(str::to_owned));
    }
    let mut victims: Vec<_> = sums.into_values().collect();
    victims.sort_by(|a, b| b.stalled().total_cmp(&a.stalled()));
    victims
}
