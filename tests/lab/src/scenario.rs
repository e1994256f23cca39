//! What a scenario is: the plan of a guest, and what the agent must say of it.

use crate::{
    machine::{Feature, Setup},
    plan::{Plan, Workload},
};

pub struct Scenario {
    pub plan: Plan,
    pub expect: Expect,
    /// It runs only on the set-ups that have this.
    pub needs: Option<Feature>,
}

impl Scenario {
    /// What it needs and the set-up does not have.
    pub fn missing_on(&self, setup: Setup) -> Option<Feature> {
        self.needs.filter(|&feature| !setup.has(feature))
    }

    pub(crate) fn needs(self, feature: Feature) -> Self {
        Self { needs: Some(feature), ..self }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Plan)) -> Self {
        change(&mut self.plan);
        self
    }

    pub(crate) fn advises(mut self, right: Advice) -> Self {
        if let Expect::Loud { advice, .. } = &mut self.expect {
            *advice = Some(right);
        }
        self
    }

    pub(crate) fn names(mut self, workloads: impl IntoIterator<Item = Workload>) -> Self {
        if let Expect::Loud { jointly, .. } = &mut self.expect {
            jointly.extend(workloads);
        }
        self
    }
}

pub enum Expect {
    Loud {
        pace: Pace,
        kind: &'static str,
        culprit: Option<Workload>,
        /// Workloads that cause it together. The warning must name each, as culprit or
        /// contributor, and any of them is right as the culprit.
        jointly: Vec<Workload>,
        advice: Option<Advice>,
    },
    /// The node stays healthy for so many seconds, and nothing rises above `info`.
    Quiet { seconds: u64 },
}

/// The kernel counts files in tmpfs and shared anonymous mappings alike, as `shmem`, but
/// only files outlive their process.
#[derive(Clone, Copy, PartialEq)]
pub enum Advice {
    DeleteTmpfsFiles,
    DeleteNoFiles,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The warning must come well before onset.
    Gradual,
    /// It must be critical no later than so many seconds after onset.
    Sudden(f64),
    /// The node itself goes on, and a warning must come within 30 s.
    Hung,
}
