//! Follows each warning that would have reached a person, from its first notification to its end.

use std::sync::Arc;

use serde::Serialize;

use super::{
    spans::{Span, between},
    stalls::Stall,
};
use crate::{
    detectors::Severity,
    incidents::Change,
    sample::{Sample, Workload, units::WallTime},
    snapshot::{Event, KindName, Warning},
    wording::Text,
};

#[derive(Clone, Debug, Serialize)]
pub struct Incident {
    pub node: String,
    pub kind: KindName,
    pub culprit: Option<Arc<Workload>>,
    /// The highest that it reached.
    pub severity: Severity,
    /// The words of its first notification.
    pub summary: Text,
    pub at: WallTime,
    pub paged_at: Option<WallTime>,
    pub ended_at: Option<WallTime>,
    pub outcome: Outcome,
    /// The start of the stall, if that is the outcome.
    pub stall_at: Option<WallTime>,
    /// Each time that it was critical.
    #[serde(skip)]
    pub pages: Vec<Span>,
}

/// What followed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Stall,
    /// The culprit had exited or restarted by the time that the warning cleared.
    CulpritExited,
    Cleared,
    Reboot,
    /// It was open at the node's last sample.
    Open,
}

impl Incident {
    pub fn span(&self) -> Span {
        Span { from: self.at, until: self.ended_at }
    }

    fn is_open_for(&self, warning: &Warning) -> bool {
        self.ended_at.is_none() && (&self.kind, &self.culprit) == (&warning.kind, &warning.culprit)
    }

    fn set_severity(&mut self, severity: Severity, now: WallTime) {
        self.severity = self.severity.max(severity);
        match (self.pages.last_mut().filter(|page| page.until.is_none()), severity) {
            (None, Severity::Critical) => {
                self.paged_at.get_or_insert(now);
                self.pages.push(Span { from: now, until: None });
            }
            (Some(page), Severity::Warning | Severity::Info) => page.until = Some(now),
            _ => {}
        }
    }

    /// Whether no cgroup of the culprit is left that ran when the warning began.
    fn has_lost_culprit(&self, sample: &Sample) -> bool {
        let age = between(self.at, sample.wall);
        let old = sample.cgroups.iter().filter(|it| sample.at.since(it.info.born) >= age);
        self.culprit
            .as_ref()
            .is_some_and(|culprit| old.clone().all(|it| it.info.workload != *culprit))
    }

    fn end(&mut self, outcome: Outcome, now: WallTime) {
        self.set_severity(Severity::Info, now);
        (self.ended_at, self.outcome) = (Some(now), outcome);
    }

    pub fn set_against(&mut self, stalls: &[Stall]) {
        let mut touched = stalls.iter().filter(|stall| self.span().touches(stall.at, stall.until));
        if let Some(stall) = touched.next() {
            (self.outcome, self.stall_at) = (Outcome::Stall, Some(stall.at));
        }
    }
}

/// One node's.
#[derive(Default)]
pub struct Incidents(pub Vec<Incident>);

impl Incidents {
    pub fn note(&mut self, node: &str, Event { change, warning }: &Event, sample: &Sample) {
        let now = sample.wall;
        let is_alarm = warning.is_alarm() && *change != Change::Cleared;
        match self.0.iter_mut().rfind(|incident| incident.is_open_for(warning)) {
            Some(incident) if is_alarm => incident.set_severity(warning.severity, now),
            Some(incident) if matches!(change, Change::Cleared | Change::Eased) => {
                let has_exited = incident.has_lost_culprit(sample);
                incident
                    .end(if has_exited { Outcome::CulpritExited } else { Outcome::Cleared }, now);
            }
            None if is_alarm => {
                let incident = self.0.push_mut(Incident {
                    node: node.to_owned(),
                    kind: warning.kind.clone(),
                    culprit: warning.culprit.clone(),
                    severity: warning.severity,
                    summary: warning.summary.clone(),
                    at: now,
                    paged_at: None,
                    ended_at: None,
                    outcome: Outcome::Open,
                    stall_at: None,
                    pages: Vec::new(),
                });
                incident.set_severity(warning.severity, now);
            }
            _ => {}
        }
    }

    pub fn end_at_reboot(&mut self, now: WallTime) {
        let open = self.0.iter_mut().filter(|incident| incident.ended_at.is_none());
        open.for_each(|incident| incident.end(Outcome::Reboot, now.max(incident.at)));
    }
}
