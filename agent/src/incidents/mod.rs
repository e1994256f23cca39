//! Turns findings, which come and go with every sample, into stable warnings.
//!
//! One cause gives one warning. It rises at once and falls slowly. From `warning`
//! up, its kind and culprit are fixed, because Alertmanager would take a change of
//! either for a new alert.

use std::time::Duration;

use minicbor::{Decode, Encode};
use serde::Serialize;

use crate::{
    detectors::{Finding, Kind, Severity},
    sample::{
        Kubernetes, Spec,
        units::{Uptime, WallTime},
    },
};

/// A severity outlasts its last finding by this long, so a 60 s scrape sees it.
const HOLD: Duration = Duration::from_secs(90);

/// While a forecast goes on one step lower, it lasts for this share of the time that its
/// cause has been seen. A slow or jagged leak crosses a threshold many times, and
/// each crossing would be a notification.
const LINGER: f64 = 0.25;

/// A culprit with this share of a finding's cause is still its culprit.
const STILL_BEHIND_IT: f64 = 0.25;

/// Trouble that starts this soon after its usual cause was last seen is its effect.
const AFTERMATH: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize, Encode, Decode)]
#[cbor(map)]
pub struct Warning {
    #[serde(flatten)]
    #[n(0)]
    pub finding: Finding,
    /// When it reached its severity.
    #[n(1)]
    pub since: WallTime,
    /// Only with `--kubernetes`. It outlasts the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[n(2)]
    pub culprit_spec: Option<Box<Spec>>,
}

/// What makes a warning news to those who were told of another.
pub type Identity = (Kind, Severity, Option<String>);

impl Warning {
    pub fn identity(&self) -> Identity {
        let Finding { kind, severity, culprit, .. } = &self.finding;
        (*kind, *severity, culprit.as_ref().map(|culprit| culprit.cgroup.clone()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Change {
    #[n(0)]
    Raised,
    #[n(1)]
    Escalated,
    #[n(2)]
    Eased,
    #[n(3)]
    Cleared,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Event {
    #[n(0)]
    pub change: Change,
    #[n(1)]
    pub warning: Warning,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
struct Incident {
    #[n(0)]
    warning: Warning,
    #[n(1)]
    began: Uptime,
    /// When a finding last had each severity, or a higher one.
    #[n(2)]
    last_found: [Option<Uptime>; Severity::ALL.len()],
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Tracker {
    #[cbor(n(0), decode_with = "crate::sample::cbor::few")]
    incidents: Vec<Incident>,
}

impl Tracker {
    /// The most severe first.
    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.incidents.iter().map(|incident| &incident.warning)
    }

    /// Adds what Kubernetes knows of the culprits, to the warnings and to their `events`.
    pub fn describe_culprits(&mut self, events: &mut [Event], kubernetes: &Kubernetes) {
        let raised = self.incidents.iter_mut().map(|incident| &mut incident.warning);
        for warning in raised.chain(events.iter_mut().map(|event| &mut event.warning)) {
            let culprit = warning.finding.culprit.as_ref();
            if let Some(spec) = culprit.and_then(|culprit| kubernetes.spec_of(culprit)) {
                warning.culprit_spec = Some(Box::new(spec.clone()));
            }
        }
    }

    pub fn update(
        &mut self,
        mut findings: Vec<Finding>,
        now: Uptime,
        wall: WallTime,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        // Harm that is here outranks a forecast, but a cause names the warning.
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.kind));
        for finding in findings {
            let severity = finding.severity;
            let known = self.incidents.iter().position(|incident| incident.explains(&finding, now));
            let index = known.unwrap_or_else(|| {
                let warning = Warning { finding: finding.clone(), since: wall, culprit_spec: None };
                events.push(Event { change: Change::Raised, warning: warning.clone() });
                self.incidents.push(Incident {
                    warning,
                    began: now,
                    last_found: Default::default(),
                });
                self.incidents.len() - 1
            });
            let incident = &mut self.incidents[index];
            events.extend(incident.absorb(finding, now, wall));
            incident.last_found[..=severity as usize].fill(Some(now));
        }
        self.incidents.retain_mut(|incident| {
            let change = incident.age(now, wall);
            events.extend(change.map(|change| Event { change, warning: incident.warning.clone() }));
            change != Some(Change::Cleared)
        });
        self.incidents.sort_by_key(|incident| std::cmp::Reverse(incident.warning.finding.severity));
        events
    }
}

impl Incident {
    fn explains(&self, finding: &Finding, now: Uptime) -> bool {
        let own = &self.warning.finding;
        if !own.kind.is_akin_to(finding.kind) {
            return false;
        }
        // Nobody has been told of an `info`, so it simply follows the findings.
        if own.severity == Severity::Info {
            return true;
        }
        let is_behind = |workload, finding: &Finding, share| {
            finding
                .contributors
                .iter()
                .any(|other| other.workload == workload && other.share >= share)
        };
        let is_same_cause = match (own.culprit.clone(), finding.culprit.clone()) {
            // Background growth must not keep alive the warning of a culprit that is gone.
            (culprit, None) => culprit.is_none() || finding.severity > Severity::Info,
            (None, Some(suspect)) => is_behind(suspect, own, 0.0),
            (Some(culprit), Some(suspect)) => {
                culprit == suspect || is_behind(culprit, finding, STILL_BEHIND_IT)
            }
        };
        // Another detector may lay the blame for the same trouble a little differently.
        let is_other_view = own.kind != finding.kind && own.culprit.is_some();
        let is_live = self.found_within(Severity::Warning, AFTERMATH, now);
        is_same_cause || (is_live && (is_other_view || finding.severity == Severity::Info))
    }

    fn absorb(&mut self, mut finding: Finding, now: Uptime, wall: WallTime) -> Option<Event> {
        let own = &self.warning.finding;
        let before = own.severity;
        // While a stronger finding is fresh, or in this very sample, its words stand.
        let is_outranked = Severity::ALL.into_iter().any(|severity| {
            severity > finding.severity && self.found_within(severity, AFTERMATH, now)
        });
        if is_outranked || (finding.severity == Severity::Info && before > Severity::Info) {
            return None;
        }
        if before > Severity::Info {
            finding.kind = own.kind;
            let suspect = std::mem::replace(&mut finding.culprit, own.culprit.clone());
            if suspect != own.culprit {
                // Its words and advice would point away from the culprit in the labels.
                finding = Finding {
                    time_to_stall: finding.time_to_stall,
                    severity: finding.severity,
                    victims: finding.victims,
                    ..own.clone()
                };
            }
            finding.victims.retain(|victim| Some(&victim.workload) != own.culprit.as_ref());
        }
        if (finding.kind, &finding.culprit) != (own.kind, &own.culprit) {
            self.began = now;
            self.warning.culprit_spec = None;
        }
        finding.severity = finding.severity.max(before);
        self.warning.finding = finding;
        (self.warning.finding.severity > before).then(|| {
            self.warning.since = wall;
            Event { change: Change::Escalated, warning: self.warning.clone() }
        })
    }

    fn age(&mut self, now: Uptime, wall: WallTime) -> Option<Change> {
        if !self.found_within(self.warning.finding.severity.min(Severity::Warning), AFTERMATH, now)
        {
            // The forecast is no longer being made, though the warning still stands.
            self.warning.finding.time_to_stall = None;
        }
        let is_forecast =
            matches!(self.warning.finding.kind, Kind::MemoryExhaustion | Kind::PidExhaustion);
        let linger =
            if is_forecast { now.since(self.began).mul_f64(LINGER).max(HOLD) } else { HOLD };
        let holds = |&severity: &Severity| {
            let lower = Severity::ALL[(severity as usize).saturating_sub(1)];
            self.found_within(lower, HOLD, now) && self.found_within(severity, linger, now)
        };
        match Severity::ALL.into_iter().rfind(holds) {
            None => Some(Change::Cleared),
            Some(severity) if severity < self.warning.finding.severity => {
                self.warning.finding.severity = severity;
                self.warning.since = wall;
                Some(Change::Eased)
            }
            Some(_) => None,
        }
    }

    fn found_within(&self, severity: Severity, time: Duration, now: Uptime) -> bool {
        self.last_found[severity as usize].is_some_and(|found| now.since(found) <= time)
    }
}

#[cfg(test)]
pub fn example(kind: Kind, severity: Severity, culprit: &str) -> Warning {
    let finding = Finding {
        kind,
        severity,
        time_to_stall: None,
        culprit: Some(crate::sample::Workload::at_path(culprit).into()),
        contributors: Vec::new(),
        victims: Vec::new(),
        summary: format!("{culprit} did it"),
        advice: String::new(),
    };
    Warning { finding, since: WallTime(0), culprit_spec: None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::detectors::Contributor;

    fn finding(kind: Kind, severity: Severity, culprit: &str) -> Finding {
        example(kind, severity, culprit).finding
    }

    fn feed(tracker: &mut Tracker, second: u64, findings: Vec<Finding>) -> Vec<Change> {
        let events = tracker.update(findings, Uptime::from_secs(second), WallTime(second));
        events.into_iter().map(|event| event.change).collect()
    }

    #[test]
    fn the_thrash_after_a_leak_escalates_the_leaks_warning() {
        let mut tracker = Tracker::default();
        let leak = finding(Kind::MemoryExhaustion, Severity::Warning, "/leak");
        assert_eq!(feed(&mut tracker, 1, vec![leak.clone()]), [Change::Raised]);
        let thrash = finding(Kind::MemoryThrash, Severity::Critical, "/other");
        assert_eq!(feed(&mut tracker, 2, vec![thrash]), [Change::Escalated]);
        let warnings: Vec<_> = tracker.warnings().map(|warning| warning.finding.clone()).collect();
        assert_eq!(warnings, [Finding { severity: Severity::Critical, ..leak }]);
    }

    #[test]
    fn a_larger_leak_beside_a_live_one_pages_under_its_own_name() {
        let mut tracker = Tracker::default();
        let first = finding(Kind::MemoryExhaustion, Severity::Warning, "/first");
        feed(&mut tracker, 1, vec![first.clone()]);
        let mut larger = finding(Kind::MemoryExhaustion, Severity::Critical, "/larger");
        larger.contributors.push(Contributor { workload: first.culprit.unwrap(), share: 0.1 });
        assert_eq!(feed(&mut tracker, 2, vec![larger.clone()]), [Change::Raised]);
        assert_eq!(tracker.warnings().next().unwrap().finding, larger);
    }

    #[test]
    fn a_second_leak_is_not_blamed_on_the_first_culprit() {
        let mut tracker = Tracker::default();
        feed(&mut tracker, 1, vec![finding(Kind::MemoryExhaustion, Severity::Warning, "/first")]);
        let second = finding(Kind::MemoryExhaustion, Severity::Warning, "/second");
        assert_eq!(feed(&mut tracker, 60, vec![second.clone()]), [Change::Raised]);
        assert_eq!(feed(&mut tracker, 120, vec![second.clone()]), [Change::Cleared]);
        assert_eq!(tracker.warnings().next().unwrap().finding, second);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn flickering_findings_give_one_warning_that_outlasts_a_scrape(gaps in prop::collection::vec(1..=60u64, 1..20)) {
            let mut tracker = Tracker::default();
            let (mut second, mut changes) = (0, Vec::new());
            for gap in gaps.into_iter().chain([61]) {
                changes.extend(feed(&mut tracker, second, vec![finding(Kind::MemoryThrash, Severity::Critical, "/a")]));
                (1..gap).for_each(|idle| changes.extend(feed(&mut tracker, second + idle, Vec::new())));
                second += gap;
            }
            prop_assert_eq!(changes, [Change::Raised]);
            prop_assert_eq!(feed(&mut tracker, second + 60, Vec::new()), [Change::Cleared]);
        }
    }
}
