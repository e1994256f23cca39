//! Amounts by resource, and a pod's total as the scheduler works it out.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::quantity::Quantity;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Amounts(pub BTreeMap<String, Quantity>);

impl Amounts {
    /// `None` for zero too, which as a limit means that there is none.
    pub fn get(&self, resource: &str) -> Option<Quantity> {
        self.0.get(resource).copied().filter(|&amount| amount > Quantity::ZERO)
    }

    pub fn plus(self, other: &Self) -> Self {
        self.merge(other, |own, other| own + other)
    }

    pub fn at_least(self, other: &Self) -> Self {
        self.merge(other, Quantity::max)
    }

    fn merge(mut self, other: &Self, join: impl Fn(Quantity, Quantity) -> Quantity) -> Self {
        for (resource, &amount) in &other.0 {
            let own = self.0.entry(resource.clone()).or_default();
            *own = join(*own, amount);
        }
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

/// When a container runs, relative to the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Alone, but for the sidecars before it.
    Init,
    /// From its start to the pod's end: a sidecar or an ordinary container.
    Main,
}

impl Resources {
    /// `containers` are in the order in which they start, and `own` is the pod-level setting.
    pub fn of_pod(containers: &[(Phase, &Self)], own: &Self, overhead: &Amounts) -> Self {
        let total = |side: fn(&Self) -> &Amounts| {
            let (mut running, mut peak) = (Amounts::default(), Amounts::default());
            for &(phase, container) in containers {
                let during = running.clone().plus(side(container));
                peak = peak.at_least(&during);
                if phase == Phase::Main {
                    running = during;
                }
            }
            peak.merge(side(own), |_, own| own)
        };
        let limits = total(|resources| &resources.limits);
        let mut on_limits = overhead.clone();
        on_limits.0.retain(|resource, _| limits.get(resource).is_some());
        Self {
            requests: total(|resources| &resources.requests).plus(overhead),
            limits: limits.plus(&on_limits),
        }
    }
}
