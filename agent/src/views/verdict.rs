//! What is wrong, who is doing it, how long there is, and what to do.

use std::time::Duration;

use super::names::shown;
use crate::{
    detectors::{LISTED, Severity},
    kinds::Family,
    sample::units::Roughly,
    snapshot::{STALE, Status, Warning, status::Usage},
    wording::{self, percent},
};

/// Its number is the exit code of `foreshock status`, as monitoring plug-ins have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Healthy = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

impl State {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub struct Verdict {
    pub state: State,
    pub headline: String,
}

impl Verdict {
    pub fn of(status: &Status) -> Self {
        let (state, headline) = match status.alarms().next() {
            // A held warning can be more severe than the live one that is shown first.
            Some(first) => {
                let worst = status.alarms().max_by_key(|warning| warning.severity).unwrap_or(first);
                (worst.state(), first.headline())
            }
            None if status.is_stale() => (State::Unknown, "The agent has stopped sampling".into()),
            None if status.memory.is_none() => {
                (State::Unknown, "The agent cannot see the node's memory".into())
            }
            None if !status.warnings.is_empty() => {
                (State::Healthy, "Nothing to do, but see the note".into())
            }
            None => (State::Healthy, "No sign of a freeze".into()),
        };
        Self { state, headline }
    }
}

impl Status {
    pub fn is_stale(&self) -> bool {
        self.sample_age_seconds >= STALE.as_secs_f64()
    }

    /// The root's memory is known even where no cgroup can be read.
    pub fn measures_workloads(&self) -> bool {
        self.workloads.iter().any(|usage| usage.held_bytes.is_some() && !usage.workload.is_root())
    }

    pub fn measures_stalls(&self) -> bool {
        self.workloads.iter().any(|usage| usage.stalled.is_some())
    }

    /// The part that a workload has in the alarms.
    pub fn role(&self, usage: &Usage) -> Option<Role> {
        let role = |warning: &Warning| {
            let name = &usage.workload;
            if warning.culprit.as_ref() == Some(name) {
                Some(Role::Culprit)
            } else if warning.contributors.iter().any(|other| other.workload == *name) {
                Some(Role::Contributor)
            } else {
                warning.victims.iter().any(|other| other.workload == *name).then_some(Role::Victim)
            }
        };
        self.alarms().filter_map(role).max()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Victim,
    Contributor,
    Culprit,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Warning {
    pub fn state(&self) -> State {
        match self.severity {
            Severity::Info => State::Healthy,
            Severity::Warning => State::Warning,
            Severity::Critical => State::Critical,
        }
    }

    pub fn headline(&self) -> String {
        let known = |kind| wording::headline(kind, self.time_to_stall(), self.has_stopped);
        self.kind.known().map_or_else(|| self.kind.to_string(), known)
    }

    /// The culprit, or else what stands in its place.
    pub fn who(&self, status: &Status) -> String {
        let row = self.kind.known().map(|kind| kind.row());
        match (&self.culprit, &self.contributors[..]) {
            (Some(culprit), _) => {
                let usage =
                    status.usage(culprit).filter(|_| row.is_some_and(|it| it.is_about_memory));
                shown(culprit) + &usage.and_then(memory_held).unwrap_or_default()
            }
            (None, []) if row.is_some_and(|row| row.family == Family::Hang) => {
                "No workload. Those that wait are victims of a mount or a device.".to_owned()
            }
            (None, []) if !status.measures_workloads() => {
                "Unknown: the workloads are not measured.".to_owned()
            }
            (None, []) => "No workload is to blame.".to_owned(),
            (None, all) => {
                let share = |it: &crate::snapshot::Contributor| {
                    format!("{} ({})", shown(&it.workload), percent(it.share))
                };
                let shares: Vec<_> = all.iter().take(3).map(share).collect();
                format!("No single culprit. The largest shares: {}.", shares.join(", "))
            }
        }
    }

    pub fn may_have_more_victims(&self) -> bool {
        self.victims.len() >= LISTED
    }
}

/// `, which holds 2.0 GiB and has no limit.`
fn memory_held(usage: &Usage) -> Option<String> {
    let largest = usage.processes.as_ref().and_then(|it| it.largest.first());
    let limit =
        usage.limit_bytes.map_or("and has no limit".to_owned(), |it| format!("of its {it} limit"));
    let process =
        largest.map(|it| format!(" Its largest process is {} (PID {}).", it.name, it.pid));
    Some(format!(", which holds {} {limit}.{}", usage.held_bytes?, process.unwrap_or_default()))
}

pub fn roughly(seconds: u64) -> Roughly {
    Roughly(Duration::from_secs(seconds))
}
