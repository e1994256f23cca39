//! One cause over time. Its severity rises at once and falls slowly.
//!
//! From `warning` up its kind and culprit are fixed, because Alertmanager would take a change of
//! either for a new alert. Its facts are always those of the present.

use std::time::Duration;

use serde::Serialize;
use strum::{EnumCount, VariantArray};

use super::present::Present;
use crate::{
    detectors::{Blame, Facts, Finding, Hold, STALL_IS_NEAR, Severity, Suspect},
    kinds::Kind,
    sample::units::{Uptime, WallTime},
};

/// A severity outlasts its last finding by this long, so that a scrape every 60 s sees it.
const HOLD: Duration = Duration::from_secs(90);

/// While a forecast goes on one step lower, a severity lasts for this share of the time that its
/// cause has been seen. A slow or jagged leak crosses a threshold many times, and each crossing
/// would be a notification. A guess, checked on the simulator's leaks.
const LINGER: f64 = 0.25;

/// A finding stands for this long without being renewed, since a measure near its threshold
/// misses a sample now and then. A guess.
const FINDING_LASTS: Duration = Duration::from_secs(5);

/// Harm that has no suspect of its own, this soon after a cause was last seen, is that cause's
/// effect. A guess.
const AFTERMATH: Duration = Duration::from_secs(15);

/// Workloads that were harmed can look like the cause for this long after it, while they catch up.
/// A guess.
const RECOVERY: Duration = Duration::from_secs(45);

/// Between this share and its complement, it is chance whether a workload has the majority in any
/// one sample. Crossing one half then makes no new incident. A guess.
const NEAR_MAJORITY: f64 = 0.4;

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub kind: Kind,
    pub severity: Severity,
    pub culprit: Option<Suspect>,
    /// Of the last finding that had any suspect.
    pub blame: Blame,
    /// `None` once the cause has stopped, while the incident is only held.
    pub finding: Option<Finding>,
    pub present: Present,
    /// When it reached its severity.
    pub since: WallTime,
    pub began: Uptime,
    /// When a finding last had each severity, or a higher one.
    pub last_found: [Option<Uptime>; Severity::COUNT],
    /// When a finding last gave its culprit a large share.
    pub last_blamed: Option<Uptime>,
    /// When a finding last put a stall of the node within ten minutes.
    pub last_near: Option<Uptime>,
    /// What its last finding of each severity asked for, unless the headroom has come back.
    pub holds: [Hold; Severity::COUNT],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Raised,
    Escalated,
    Eased,
    Cleared,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub change: Change,
    pub incident: Incident,
}

impl Incident {
    pub(super) fn new(finding: Finding, now: Uptime, wall: WallTime) -> Self {
        let mut incident = Self {
            kind: finding.kind,
            severity: Severity::Info,
            culprit: None,
            blame: Blame::default(),
            finding: None,
            present: Present::default(),
            since: wall,
            began: now,
            last_found: Default::default(),
            last_blamed: None,
            last_near: None,
            holds: Default::default(),
        };
        incident.absorb(finding, now, wall);
        incident
    }

    /// Whether its cause is found at `warning` or above now.
    pub fn is_live(&self) -> bool {
        self.finding.as_ref().is_some_and(|finding| finding.severity > Severity::Info)
    }

    /// That condition gets nodes drained, so it waits until the node's stall is near.
    pub fn sets_node_condition(&self, now: Uptime) -> bool {
        self.severity == Severity::Critical
            && self.kind.row().sets_node_condition
            && self.last_near.is_some_and(|near| now.since(near) <= HOLD)
    }

    /// Whether the finding names the same culprit, or like the incident none.
    pub(super) fn matches(&self, finding: &Finding) -> bool {
        let name = |suspect: Option<&Suspect>| suspect.map(|it| it.workload.clone());
        self.kind.family() == finding.kind.family()
            && name(self.culprit.as_ref()) == name(finding.blame.culprit())
    }

    /// Whether a finding that does not match is still about the same cause.
    pub(super) fn resembles(&self, finding: &Finding, now: Uptime) -> bool {
        if self.kind.family() != finding.kind.family() {
            return false;
        }
        // Nobody has been told of an `info`, so it follows the first finding of each sample.
        if self.severity == Severity::Info {
            return self.last_found[Severity::Info as usize] < Some(now);
        }
        let share = |suspect: &Suspect| finding.blame.share_of(&suspect.workload);
        match (&self.culprit, finding.blame.culprit()) {
            (None, suspect) => suspect.is_some_and(|it| share(it) <= 1.0 - NEAR_MAJORITY),
            // Another workload's majority never raises the severity under this one's name.
            (Some(culprit), Some(_)) => {
                share(culprit) >= NEAR_MAJORITY && finding.severity <= self.severity
            }
            (Some(_), None)
                if matches!(finding.facts, Facts::Undersized { is_proven: true, .. }) =>
            {
                false
            }
            // Harm outlasts its cause, and then has no suspect, or for a while those who recover. So
            // does a leak that has stopped, if it has left no room for the others' peaks.
            (Some(_), None) if finding.blame.shares.is_empty() => {
                let held = self.holds[Severity::Warning as usize].time;
                self.found_within(Severity::Warning, AFTERMATH.max(held), now)
            }
            (Some(culprit), None)
                if finding.severity <= self.severity
                    && !matches!(finding.facts, Facts::Trend(_)) =>
            {
                share(culprit) >= NEAR_MAJORITY
                    || self.last_blamed.is_some_and(|it| now.since(it) <= RECOVERY)
            }
            (Some(culprit), None) => share(culprit) >= NEAR_MAJORITY,
        }
    }

    /// Returns whether the severity rose.
    pub(super) fn absorb(&mut self, finding: Finding, now: Uptime, wall: WallTime) -> bool {
        let (before, severity) = (self.severity, finding.severity);
        // The findings of one sample come in order of importance, so the first stands.
        let is_outranked = self.last_found[severity as usize] == Some(now)
            || self.finding.as_ref().is_some_and(|last| {
                last.severity > severity && self.found_within(last.severity, FINDING_LASTS, now)
            });
        self.last_found[..=severity as usize].fill(Some(now));
        self.holds[severity as usize] = finding.hold;
        // Once set, the node condition stays until the stall is twice as far off, so as not to flap.
        let near = STALL_IS_NEAR * if self.sets_node_condition(now) { 2 } else { 1 };
        let is_near = finding.time_to_stall().is_some_and(|time| time <= near);
        if severity == Severity::Critical && is_near && !finding.is_local {
            self.last_near = Some(now);
        }
        if is_outranked {
            return false;
        }
        if before == Severity::Info {
            if self.kind != finding.kind || !self.matches(&finding) {
                (self.began, self.present) = (now, Present::default());
            }
            (self.kind, self.culprit) = (finding.kind, finding.blame.culprit().cloned());
        }
        // A culprit that has restarted keeps its name, and has a new cgroup.
        if let Some(culprit) = &mut self.culprit
            && let Some(share) =
                finding.blame.shares.iter().find(|it| it.suspect.workload == culprit.workload)
        {
            culprit.id = share.suspect.id;
            self.last_blamed = self.last_blamed.max((share.share >= NEAR_MAJORITY).then_some(now));
        }
        if before == Severity::Info || !finding.blame.shares.is_empty() {
            self.blame = finding.blame.clone();
        }
        self.finding = Some(finding);
        if severity > before {
            (self.severity, self.since) = (severity, wall);
        }
        severity > before
    }

    /// Lets time pass, after a sample's findings have been absorbed. `headroom` is the least of
    /// its resource's pools, in base units.
    pub(super) fn age(
        &mut self,
        now: Uptime,
        wall: WallTime,
        headroom: Option<u64>,
    ) -> Option<Change> {
        let has_ended = self.finding.is_none()
            && self.culprit.is_some()
            && self.present.culprit.as_ref().is_none_or(|it| it.has_restarted);
        for hold in
            self.holds.iter_mut().filter(|hold| has_ended || headroom > Some(hold.most_headroom))
        {
            *hold = Hold::default();
        }
        if self
            .finding
            .as_ref()
            .is_some_and(|it| !self.found_within(it.severity, it.next_look + FINDING_LASTS, now))
        {
            self.finding = None;
        }
        let is_held = |severity| {
            self.found_within(severity, self.holds[severity as usize].time.max(HOLD), now)
        };
        // A node that is too small stays so, and its page must not last for that reason.
        let is_trend =
            self.finding.as_ref().is_none_or(|it| !matches!(it.facts, Facts::Undersized { .. }));
        let lower = Severity::VARIANTS[(self.severity as usize).saturating_sub(1)];
        let lingers = self.kind.row().forecast.is_some()
            && is_trend
            && is_held(lower)
            && self.found_within(self.severity, now.since(self.began).mul_f64(LINGER), now);
        let stands = self.finding.as_ref().is_some_and(|it| it.severity >= self.severity);
        if stands || is_held(self.severity) || lingers {
            return None;
        }
        // It falls to what is found now. A lower severity that is merely held would reach
        // people as a new alert, about a cause that has stopped.
        let Some(finding) = &self.finding else { return Some(Change::Cleared) };
        (self.severity, self.since) = (finding.severity, wall);
        Some(Change::Eased)
    }

    fn found_within(&self, severity: Severity, time: Duration, now: Uptime) -> bool {
        self.last_found[severity as usize].is_some_and(|found| now.since(found) <= time)
    }
}
