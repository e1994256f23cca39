//! Ranks the workloads behind a cause.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    history::{CgroupHistory, History, Purpose},
    pools::RecentGrowth,
    sample::{CgroupId, Workload, units::Amount},
};

/// How many suspects or victims a finding lists.
pub const LISTED: usize = 10;

/// A smaller share of a cause is noise. A guess.
const LEAST_SHARE: f64 = 0.02;

/// A workload by name and by identity. The name outlasts a restart, and the id does not.
#[derive(Clone, Debug, PartialEq)]
pub struct Suspect {
    /// Of the workload's topmost cgroup.
    pub id: CgroupId,
    pub workload: Arc<Workload>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub suspect: Suspect,
    /// Its part of the cause, from 0 to 1.
    pub share: f64,
}

/// What memory is set aside for, if one such purpose has more than half of the amounts.
pub fn set_aside_for<A: Amount>(
    amounts: impl Iterator<Item = (Option<Purpose>, A)> + Clone,
) -> Option<Purpose> {
    let total: A = amounts.clone().map(|(_, amount)| amount).sum();
    amounts.into_iter().find(|(_, amount)| *amount > total * 0.5)?.0
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blame {
    /// The largest first.
    pub shares: Vec<Share>,
    /// The cause is several workloads together, and would go on without the largest.
    pub is_joint: bool,
}

impl Blame {
    /// `amounts` says how much of the cause each cgroup is, and `unowned` how much is nobody's.
    pub fn of<'a>(
        history: &History,
        amounts: impl IntoIterator<Item = (&'a CgroupHistory, f64)>,
        unowned: f64,
    ) -> Self {
        // While a container restarts, two cgroups have its name. The larger stands for it.
        let mut sums = BTreeMap::<_, (f64, f64, &CgroupHistory)>::new();
        for (cgroup, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0.0) {
            let (sum, most, largest) = sums.entry(cgroup.workload()).or_insert((0.0, 0.0, cgroup));
            *sum += amount;
            if amount > *most {
                (*most, *largest) = (amount, cgroup);
            }
        }
        let mut ranked: Vec<_> = sums.into_values().collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let total = unowned + ranked.iter().map(|(sum, ..)| sum).sum::<f64>();
        let shares = ranked.into_iter().take(LISTED).map(|(sum, _, cgroup)| Share {
            suspect: Suspect::of(history, cgroup),
            share: sum / total,
        });
        Self { shares: shares.filter(|it| it.share >= LEAST_SHARE).collect(), is_joint: false }
    }

    pub fn of_growth<A: Amount>(history: &History, growth: &[RecentGrowth<A>]) -> Self {
        Self::of(history, growth.iter().map(|it| (it.cgroup, it.lately.as_f64())), 0.0)
    }

    /// Whatever is behind more than half of the cause. That can be the root.
    pub fn majority(&self) -> Option<&Suspect> {
        self.shares
            .first()
            .filter(|first| first.share > 0.5 && !self.is_joint)
            .map(|first| &first.suspect)
    }

    /// The majority, unless that is the root, which nobody can restart.
    pub fn culprit(&self) -> Option<&Suspect> {
        self.majority().filter(|suspect| !suspect.workload.is_root())
    }

    /// What the majority took in all, or without one, what everybody took.
    pub fn taken<A: Amount>(&self, growth: &[RecentGrowth<A>]) -> A {
        let counts = |it: &&RecentGrowth<A>| {
            self.majority().is_none_or(|majority| majority.workload == *it.cgroup.workload())
        };
        growth.iter().filter(counts).map(|it| it.in_all).sum()
    }

    pub fn share_of(&self, workload: &Workload) -> f64 {
        let share = self.shares.iter().find(|it| *it.suspect.workload == *workload);
        share.map_or(0.0, |it| it.share)
    }
}

impl Suspect {
    fn of(history: &History, cgroup: &CgroupHistory) -> Self {
        let above = cgroup.parent.into_iter().flat_map(|parent| history.ancestors(parent));
        let top = above.take_while(|(_, it)| it.workload() == cgroup.workload()).last();
        let id = top.map_or(cgroup, |(_, top)| top).last.info.id;
        Self { id, workload: cgroup.workload().clone() }
    }
}
