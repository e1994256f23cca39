//! Ranks the workloads behind a cause, and those that it harms.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Contributor, Finding, Kind, Severity, Victim};
use crate::{
    history::CgroupHistory,
    sample::{Workload, units::two_decimals},
};

/// How many contributors or victims a warning lists.
pub const LISTED: usize = 10;

/// A smaller share of a cause is noise.
const LEAST_SHARE: f64 = 0.02;

#[derive(Default)]
pub struct Blame {
    pub culprit: Option<Arc<Workload>>,
    pub contributors: Vec<Contributor>,
}

impl Blame {
    /// `unexplained` is the part of the cause that is nobody's in particular.
    pub fn of<'a>(
        causes: impl Iterator<Item = (&'a CgroupHistory, f64)>,
        unexplained: f64,
    ) -> Self {
        let ranked = rank(causes);
        let total = unexplained + ranked.iter().map(|(_, amount)| amount).sum::<f64>();
        let mut blame = Self::default();
        for (workload, amount) in ranked.into_iter().take(LISTED) {
            let share = amount / total;
            // The root is no workload that anyone could restart.
            if share > 0.5 && !workload.is_root() {
                blame.culprit = Some(workload);
            } else if share >= LEAST_SHARE {
                blame.contributors.push(Contributor { workload, share: two_decimals(share) });
            }
        }
        blame
    }

    /// The finding that this blame belongs to. The culprit is no victim.
    pub fn into_finding(
        self,
        kind: Kind,
        severity: Severity,
        harmed: &[(Arc<Workload>, f64)],
        summary: String,
        advice: String,
    ) -> Finding {
        let victims = victims(harmed, self.culprit.as_ref());
        let time_to_stall = (severity > Severity::Info).then_some(Duration::ZERO);
        Finding {
            kind,
            severity,
            time_to_stall,
            culprit: self.culprit,
            contributors: self.contributors,
            victims,
            summary,
            advice,
        }
    }

    /// Who did it, as the subject of a sentence.
    /// `nobody` stands in where no workload is to blame.
    pub fn subject(&self, nobody: &str) -> String {
        match (&self.culprit, &self.contributors[..]) {
            (Some(culprit), _) => culprit.to_string(),
            (None, []) => nobody.to_owned(),
            (None, [first, ..]) if first.share > 0.5 => first.workload.to_string(),
            (None, [first, ..]) => format!("a group of workloads led by {}", first.workload),
        }
    }
}

/// Sums by workload, the largest first.
pub fn rank<'a>(
    amounts: impl Iterator<Item = (&'a CgroupHistory, f64)>,
) -> Vec<(Arc<Workload>, f64)> {
    let mut sums = BTreeMap::<_, f64>::new();
    for (part, amount) in amounts.filter(|(_, amount)| *amount > 0.0) {
        *sums.entry(part.workload()).or_default() += amount;
    }
    let mut ranked: Vec<_> =
        sums.into_iter().map(|(workload, sum)| (workload.clone(), sum)).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

/// The worst hit of `stalled`, without the culprit.
fn victims(stalled: &[(Arc<Workload>, f64)], culprit: Option<&Arc<Workload>>) -> Vec<Victim> {
    let others = stalled.iter().filter(|(workload, _)| Some(workload) != culprit);
    let victim = |(workload, stalled): &(Arc<Workload>, f64)| Victim {
        workload: workload.clone(),
        stalled: two_decimals(*stalled),
        wait_site: None,
        oldest_wait: None,
    };
    others.take(LISTED).map(victim).collect()
}
