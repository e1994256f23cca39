//! Finds the incident that a page is about, and tells the timeline.

use std::{cmp::Ordering, ops::RangeInclusive, time::Duration};

use crate::{
    detectors::{Finding, Severity},
    incidents::Change,
    sample::units::{Roughly, WallTime},
    snapshot::{Chronicle, Gap, Happened, Mark, Snapshot},
    views::{facts::Fact, printable},
};

/// What a live page charts of a calm node.
const CALM_SPAN: Duration = Duration::from_secs(3600);

/// The charts show at least this much before and after an incident.
const MARGIN: Duration = Duration::from_secs(90);

/// How many victims a line of the timeline names.
const NAMED: usize = 3;

pub struct Story<'a> {
    pub chronicle: &'a Chronicle,
    pub is_live: bool,
    /// The worst warning of the snapshot.
    pub subject: Option<&'a Finding>,
    /// The marks of the incident, from its first signal to its end.
    pub incident: Vec<&'a Mark>,
    /// The time of the last point.
    pub end: Duration,
}

/// A line of the timeline.
pub struct Moment {
    pub time: String,
    pub class: &'static str,
    pub title: String,
    pub detail: String,
}

impl<'a> Story<'a> {
    pub fn new(snapshot: &'a Snapshot, chronicle: &'a Chronicle, is_live: bool) -> Self {
        let last =
            |chronicle: &Chronicle| chronicle.points.last().map_or(Duration::ZERO, |it| it.at);
        let subject = snapshot.warnings.first().map(|warning| &warning.finding);
        // On a node that has recovered, it is the last incident that people look for.
        let is_alarm = |finding: &&Finding| finding.severity > Severity::Info;
        let recent = || {
            chronicle
                .marks
                .iter()
                .rev()
                .find_map(|it| Some((it.finding().filter(is_alarm)?, it.at)))
        };
        let focus =
            subject.filter(is_alarm).map(|it| (it, last(&snapshot.chronicle))).or_else(recent);
        let incident =
            focus.map(|(finding, at)| incident(chronicle, finding, at)).unwrap_or_default();
        Self { chronicle, is_live, subject, incident, end: last(chronicle) }
    }

    /// The part of the chronicle that the charts show.
    pub fn span(&self) -> RangeInclusive<Duration> {
        let Some((first, last)) = self.incident.first().zip(self.incident.last()) else {
            let start =
                if self.is_live { self.end.saturating_sub(CALM_SPAN) } else { Duration::ZERO };
            return start..=self.end;
        };
        let until = if self.is_live || !is_end(last) { self.end } else { last.at };
        let margin = MARGIN.max((until - first.at) / 2);
        first.at.saturating_sub(margin)..=self.end.min(until + margin / 2)
    }

    pub fn first_alarm(&self) -> Option<&'a Mark> {
        let is_alarm = |mark: &&Mark| matches!(&mark.what, Happened::Warning(_, it) if it.severity > Severity::Info);
        self.incident.iter().copied().find(is_alarm)
    }

    pub fn harm(&self) -> Option<&'a Mark> {
        self.incident.iter().copied().find(|mark| matches!(mark.what, Happened::Harm(_)))
    }

    pub fn period(&self) -> String {
        let points = &self.chronicle.points;
        let period = points.first().zip(points.last()).map(|(first, last)| {
            let date = (first.wall.date() != last.wall.date()).then(|| last.wall.date() + " ");
            format!(
                "{} {} to {}{} UTC",
                first.wall.date(),
                first.wall.clock(),
                date.unwrap_or_default(),
                last.wall.clock()
            )
        });
        period.unwrap_or_default()
    }

    pub fn outcome(&self) -> Vec<Fact> {
        let Some((alarm, last)) =
            self.first_alarm().zip(self.incident.last()).filter(|_| !self.is_live)
        else {
            return Vec::new();
        };
        let warned = self.time(alarm.wall);
        let lead = match self
            .harm()
            .map(|harm| (alarm.at.cmp(&harm.at), Roughly(harm.at.abs_diff(alarm.at))))
        {
            _ if matches!(alarm.what, Happened::Warning(None, _)) => {
                "Before the first sample.".to_owned()
            }
            Some((Ordering::Less, lead)) => format!("At {warned}, {lead} before the first harm."),
            Some((Ordering::Equal, _)) => format!("At {warned}, together with the first harm."),
            Some((Ordering::Greater, lag)) => format!("At {warned}, {lag} after the first harm."),
            None => format!("At {warned}. No harm to others is recorded."),
        };
        let ended = self.time(last.wall);
        let end = match last.what {
            Happened::Gap(..) => {
                format!("The samples break off at {ended}, and the node rebooted.")
            }
            _ if is_end(last) => format!("The warning cleared at {ended}."),
            _ => "The warning is still open at the last sample.".to_owned(),
        };
        vec![
            Fact { label: "Warned", lines: vec![lead] },
            Fact { label: "Outcome", lines: vec![end] },
        ]
    }

    pub fn moments(&self) -> Vec<Moment> {
        let sample = |wall, title: &str| Moment {
            time: self.time(wall),
            class: "plain",
            title: title.to_owned(),
            detail: String::new(),
        };
        let points = &self.chronicle.points;
        let first = points.first().map(|point| sample(point.wall, "First sample"));
        let last = points.last().map(|point| sample(point.wall, "Last sample"));
        let marks = self.chronicle.marks.iter().map(|mark| self.moment(mark));
        first.filter(|_| !self.is_live).into_iter().chain(marks).chain(last).collect()
    }

    fn moment(&self, mark: &Mark) -> Moment {
        let (class, title, detail) = match &mark.what {
            Happened::Warning(change, finding) => {
                let title = match (change, finding.severity) {
                    (None, severity) => format!("Already open as {severity}"),
                    (Some(Change::Cleared), _) => "Cleared".to_owned(),
                    (Some(Change::Eased), severity) => format!("Eased to {severity}"),
                    (_, Severity::Info) => "First signal".to_owned(),
                    (_, Severity::Warning) => "Warning".to_owned(),
                    (_, Severity::Critical) => "Critical".to_owned(),
                };
                match change {
                    Some(Change::Cleared | Change::Eased) => {
                        ("healthy", title, format!("({})", finding.kind))
                    }
                    _ => (finding.severity.name(), title, finding.summary.clone()),
                }
            }
            Happened::Harm(Finding { victims, .. }) => {
                let names = victims.iter().take(NAMED).map(|victim| victim.workload.to_string());
                let more = (victims.len() > NAMED).then(|| "and others".to_owned());
                let names: Vec<_> = names.chain(more).collect();
                ("critical", "First harm".to_owned(), format!("Stalled: {}.", names.join(", ")))
            }
            Happened::Gap(gap, lasted) => {
                let cause = match gap {
                    Gap::NoSamples => "",
                    Gap::AgentRestart => "The agent was restarted.",
                    Gap::Reboot => "The node rebooted.",
                };
                ("unknown", format!("No samples for {}", Roughly(*lasted)), cause.to_owned())
            }
        };
        Moment { time: self.time(mark.wall), class, title, detail: printable(&detail) }
    }

    /// With its date, unless that is the last sample's.
    pub fn time(&self, wall: WallTime) -> String {
        let is_same_day =
            self.chronicle.points.last().is_some_and(|last| last.wall.date() == wall.date());
        if is_same_day { wall.clock() } else { format!("{} {}", wall.date(), wall.clock()) }
    }
}

fn is_end(mark: &Mark) -> bool {
    matches!(mark.what, Happened::Warning(Some(Change::Cleared), _) | Happened::Gap(Gap::Reboot, _))
}

/// The marks of `finding`'s cause around the time `at`.
fn incident<'a>(chronicle: &'a Chronicle, finding: &Finding, at: Duration) -> Vec<&'a Mark> {
    let belongs = |mark: &&Mark| match mark.finding() {
        // A second culprit's warning of the same kind has an end of its own.
        Some(other) if is_end(mark) && other.severity > Severity::Info => {
            (other.kind, &other.culprit) == (finding.kind, &finding.culprit)
        }
        Some(other) => other.kind.is_akin_to(finding.kind),
        None => is_end(mark),
    };
    let marks: Vec<_> = chronicle.marks.iter().filter(belongs).collect();
    let mut incidents = marks.split_inclusive(|mark| is_end(mark));
    incidents
        .rfind(|marks| marks[0].at <= at && marks[0].finding().is_some())
        .unwrap_or_default()
        .to_vec()
}
