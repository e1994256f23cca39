//! An incident as it is shown: the warnings of `/status`, and what every output tells of them.

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    detectors::{self, Harm, Severity},
    incidents::{self, Change, Incident},
    kinds::Kind,
    sample::{
        Spec, Workload,
        units::{WallTime, two_decimals},
    },
    wording::{self, Text},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub kind: KindName,
    pub severity: Severity,
    /// Zero if the stall is here, and `None` if none is forecast.
    pub seconds_to_stall: Option<u64>,
    /// The workload behind more than half of the cause.
    pub culprit: Option<Arc<Workload>>,
    /// The other workloads behind it, the largest first.
    pub contributors: Vec<Contributor>,
    pub victims: Vec<Victim>,
    pub summary: Text,
    pub advice: Text,
    /// When it reached its severity.
    pub since: WallTime,
    /// Its cause is no longer found, and it is only held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_stopped: bool,
    /// Only with `--kubernetes`. It outlasts the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub culprit_spec: Option<Box<Spec>>,
}

/// The name of a kind. A client can meet one that only a newer agent knows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KindName(Text);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contributor {
    #[serde(flatten)]
    pub workload: Arc<Workload>,
    /// Its part of the cause, from 0 to 1.
    pub share: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Victim {
    #[serde(flatten)]
    pub workload: Arc<Workload>,
    /// The share of time that it is stalled. For `tasks_stuck`, its stuck threads.
    pub stalled: f64,
    /// For `tasks_stuck`: the kernel function that its oldest wait is in.
    pub wait_site: Option<Text>,
    /// For `tasks_stuck`: the age of that wait.
    pub oldest_wait_seconds: Option<u64>,
    /// The name of the node's daemon in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub change: Change,
    pub warning: Warning,
}

/// A boot whose recording breaks off under a warning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreviousBoot {
    /// Its last recorded sample.
    pub ended_at: WallTime,
    #[serde(flatten)]
    pub warning: Warning,
}

/// The labels of a warning's alert. A change in any of them is news to those who were told.
pub type Identity = (KindName, Severity, Option<String>);

impl Warning {
    pub fn of(incident: &Incident) -> Self {
        let (finding, culprit) = (incident.finding.as_ref(), incident.culprit.as_ref());
        let is_other = |it: &Arc<Workload>| culprit.is_none_or(|culprit| culprit.workload != *it);
        let shares = incident.blame.shares.iter().filter(|it| is_other(&it.suspect.workload));
        let contributors = shares.map(|it| Contributor {
            workload: it.suspect.workload.clone(),
            share: two_decimals(it.share),
        });
        let victims = finding.iter().flat_map(|it| &it.victims).filter(|it| is_other(&it.workload));
        Self {
            kind: incident.kind.into(),
            severity: incident.severity,
            seconds_to_stall: finding.and_then(|it| it.time_to_stall()).map(|it| it.as_secs()),
            culprit: culprit.map(|culprit| culprit.workload.clone()),
            contributors: contributors.collect(),
            victims: victims.map(Victim::of).collect(),
            summary: wording::summary(incident).into(),
            advice: wording::advice(incident).into(),
            since: incident.since,
            has_stopped: finding.is_none(),
            culprit_spec: incident.present.culprit_spec.clone(),
        }
    }

    /// Whether it is above `info`, and so reaches people.
    pub fn is_alarm(&self) -> bool {
        self.severity > Severity::Info
    }

    pub fn time_to_stall(&self) -> Option<Duration> {
        self.seconds_to_stall.map(Duration::from_secs)
    }

    pub fn culprit_label(&self) -> Option<&str> {
        self.culprit.as_ref().map(|culprit| culprit.cgroup.as_str())
    }

    pub fn identity(&self) -> Identity {
        (self.kind.clone(), self.severity, self.culprit_label().map(str::to_owned))
    }

    /// Whether the two are one incident, perhaps at different severities.
    pub fn is_same_incident(&self, other: &Self) -> bool {
        (&self.kind, &self.culprit) == (&other.kind, &other.culprit)
    }

    /// Whether the two kinds can have one cause.
    pub fn is_same_family(&self, other: &Self) -> bool {
        self.kind.known().map(Kind::family) == other.kind.known().map(Kind::family)
    }

    /// A warning for tests, whose summary is `CULPRIT did it`.
    #[cfg(test)]
    pub fn example(kind: Kind, severity: Severity, culprit: &str) -> Self {
        Self {
            kind: kind.into(),
            severity,
            seconds_to_stall: None,
            culprit: Some(Workload::at_path(culprit).into()),
            contributors: Vec::new(),
            victims: Vec::new(),
            summary: format!("{culprit} did it").into(),
            advice: Text::default(),
            since: WallTime(0),
            has_stopped: false,
            culprit_spec: None,
        }
    }
}

impl KindName {
    pub fn known(&self) -> Option<Kind> {
        self.name().parse().ok()
    }

    pub fn name(&self) -> &str {
        self.0.raw()
    }
}

impl From<Kind> for KindName {
    fn from(kind: Kind) -> Self {
        Self(kind.name().into())
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Victim {
    fn of(victim: &detectors::Victim) -> Self {
        let (workload, daemon) = (victim.workload.clone(), victim.daemon.clone().map(Text::from));
        match &victim.harm {
            Harm::Stalled(share) => {
                Self { workload, daemon, stalled: two_decimals(*share), ..Self::default() }
            }
            Harm::Stuck { threads, oldest, site } => Self {
                workload,
                daemon,
                stalled: threads.0 as f64,
                wait_site: site.clone().map(Text::from),
                oldest_wait_seconds: Some(oldest.as_secs()),
            },
        }
    }

    /// `stalled 40% of the time`, or `3 threads stuck for 95 s in nfs_wait`.
    pub fn harm(&self) -> String {
        match self.oldest_wait_seconds.map(Duration::from_secs) {
            Some(oldest) => {
                let threads = crate::sample::units::Threads(self.stalled as u64);
                wording::stuck(threads, oldest, self.wait_site.as_ref())
            }
            None => wording::stalled(self.stalled),
        }
    }
}

impl Event {
    pub fn of(event: &incidents::Event) -> Self {
        Self { change: event.change, warning: Warning::of(&event.incident) }
    }
}
