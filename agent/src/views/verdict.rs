//! What is wrong, who is doing it, how long there is, and what to do.

use std::time::Duration;

use super::{
    counted,
    status::{Status, Usage, Victim, Warning},
};
use crate::{detectors::LISTED, sample::units::Roughly, snapshot::STALE};

/// Its number is the exit code of `foreshock status`, as monitoring plug-ins have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Healthy = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

impl State {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Warning => "warning",
            Self::Critical => "critical",
            Self::Unknown => "unknown",
        }
    }
}

pub struct Verdict {
    pub state: State,
    pub headline: String,
}

impl Verdict {
    pub fn of(status: &Status) -> Self {
        let (state, headline) = match status.alarms().next() {
            Some(worst) => (worst.state(), worst.headline()),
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
    /// The warnings above `info`, the worst first.
    pub fn alarms(&self) -> impl Iterator<Item = &Warning> {
        self.warnings.iter().filter(|warning| warning.state() != State::Healthy)
    }

    pub fn is_stale(&self) -> bool {
        self.sample_age_seconds >= STALE.as_secs_f64()
    }

    /// The root is known without any cgroup.
    pub fn measures_workloads(&self) -> bool {
        self.workloads.iter().any(|usage| usage.held_bytes.is_some() && usage.name.cgroup != "/")
    }

    pub fn measures_stalls(&self) -> bool {
        self.workloads.iter().any(|usage| usage.stalled.is_some())
    }

    /// The part that a workload has in the alarms.
    pub fn role(&self, usage: &Usage) -> Option<Role> {
        let role = |warning: &Warning| {
            let name = &usage.name;
            if warning.culprit.as_ref() == Some(name) {
                Some(Role::Culprit)
            } else if warning.contributors.iter().any(|other| other.name == *name) {
                Some(Role::Contributor)
            } else {
                warning.victims.iter().any(|other| other.name == *name).then_some(Role::Victim)
            }
        };
        self.alarms().filter_map(role).max()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Victim,
    Contributor,
    Culprit,
}

impl Role {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Victim => "victim",
            Self::Contributor => "contributor",
            Self::Culprit => "culprit",
        }
    }
}

impl Warning {
    pub fn state(&self) -> State {
        match &*self.severity {
            "info" => State::Healthy,
            "critical" => State::Critical,
            _ => State::Warning,
        }
    }

    pub fn headline(&self) -> String {
        let runs_out = |what: &str, runs, has, was| match self.seconds_to_stall {
            Some(0) => format!("{what} {has} run out"),
            Some(seconds) => format!("{what} {runs} out in about {}", roughly(seconds)),
            None => format!("{what} {was} running out"),
        };
        let words = match &*self.kind {
            "memory_exhaustion" => return runs_out("Memory", "runs", "has", "was"),
            "pid_exhaustion" => return runs_out("Process IDs", "run", "have", "were"),
            "memory_thrash" => "Memory has run out, and workloads are thrashing",
            "limit_thrash" => "A workload thrashes at its memory limit, and slows the disk",
            "io_saturation" => "A disk is overloaded",
            "writeback_backlog" => "Writes are piling up behind a slow disk",
            "tasks_stuck" => "Threads are stuck, as on a hung volume",
            "cpu_starvation" => "The node is starved of CPU",
            newer => newer,
        };
        words.to_owned()
    }

    /// The culprit, or else what stands in its place.
    pub fn who(&self, status: &Status) -> String {
        match (&self.culprit, &self.contributors[..]) {
            (Some(culprit), _) => {
                let is_memory = self.kind.starts_with("memory") || self.kind.starts_with("limit");
                let holdings =
                    status.usage(culprit).filter(|_| is_memory).and_then(Usage::holdings);
                format!(
                    "{}{}",
                    culprit.shown,
                    holdings.map(|it| format!(", which {it}")).unwrap_or_default()
                )
            }
            (None, []) if &*self.kind == "tasks_stuck" => {
                "No workload. Those that wait are victims of a mount or a device.".to_owned()
            }
            (None, []) if !status.measures_workloads() => {
                "Unknown: the workloads are not measured.".to_owned()
            }
            (None, []) => "No workload is to blame.".to_owned(),
            (None, all) => {
                let shares = all
                    .iter()
                    .take(3)
                    .map(|it| format!("{} ({})", it.name.shown, percent(it.share)));
                format!(
                    "No single culprit. The largest shares: {}.",
                    shares.collect::<Vec<_>>().join(", ")
                )
            }
        }
    }

    pub fn may_have_more_victims(&self) -> bool {
        self.victims.len() >= LISTED
    }

    pub fn time_left(&self) -> String {
        match self.seconds_to_stall {
            Some(0) => "None: the stall has begun.".to_owned(),
            Some(seconds) => format!("About {} until the stall.", roughly(seconds)),
            None if &*self.kind == "tasks_stuck" => {
                "No countdown: they stay stuck until the cause is gone.".to_owned()
            }
            None => "The trouble has paused. The warning clears if it stays so.".to_owned(),
        }
    }
}

impl Victim {
    pub fn suffering(&self) -> String {
        match self.oldest_wait_seconds {
            Some(seconds) => stuck(self.stalled as usize, seconds, self.wait_site.as_deref()),
            None => format!("stalled {} of the time", percent(self.stalled.min(1.0))),
        }
    }
}

impl Usage {
    /// `holds 2.0 GiB and has no limit`
    fn holdings(&self) -> Option<String> {
        let (held, largest) =
            (self.held_bytes?, self.processes.as_ref().and_then(|it| it.largest.first()));
        let limit = self
            .limit_bytes
            .map_or("and has no limit".to_owned(), |it| format!("of its {it} limit"));
        let process =
            largest.map(|it| format!(" Its largest process is {} (PID {}).", it.name, it.pid));
        Some(format!("holds {held} {limit}.{}", process.unwrap_or_default()))
    }
}

pub fn stuck(threads: usize, seconds: u64, site: Option<&str>) -> String {
    let site = site.map(|site| format!(" in {site}")).unwrap_or_default();
    format!("{} stuck for {}{site}", counted(threads, "thread"), roughly(seconds))
}

pub fn roughly(seconds: u64) -> Roughly {
    Roughly(Duration::from_secs(seconds))
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
