//! Finds the incident that a page is about, and lists the timeline.

use std::{cmp::Ordering, ops::RangeInclusive, time::Duration};

use crate::{
    detectors::Severity,
    incidents::Change,
    sample::units::{Roughly, WallTime},
    snapshot::{Gap, Mark, MarkKind, Snapshot, Timeline, Warning},
    views::facts::Fact,
    wording::printable,
};

/// What a live page charts of a calm node.
const CALM_SPAN: Duration = Duration::from_secs(3600);

/// The charts show at least this much before and after an incident.
const MARGIN: Duration = Duration::from_secs(90);

/// How many victims a line of the timeline names.
const NAMED: usize = 3;

pub struct IncidentView<'a> {
    pub timeline: &'a Timeline,
    pub is_live: bool,
    /// The first warning of the snapshot.
    pub subject: Option<&'a Warning>,
    /// The marks of the incident, from its first signal to its end.
    pub incident: Vec<&'a Mark>,
    /// The time of the last point.
    pub end: Duration,
}

/// A line of the timeline.
pub struct TimelineRow {
    pub time: String,
    pub class: &'static str,
    pub title: String,
    pub detail: String,
}

impl<'a> IncidentView<'a> {
    pub fn new(snapshot: &'a Snapshot, timeline: &'a Timeline, is_live: bool) -> Self {
        let last = |timeline: &Timeline| timeline.points.last().map_or(Duration::ZERO, |it| it.at);
        let subject = snapshot.warnings.first();
        // On a node that has recovered, it is the last incident that people look for.
        let is_alarm = |warning: &&Warning| warning.is_alarm();
        let recent = || {
            timeline.marks.iter().rev().find_map(|it| Some((it.warning().filter(is_alarm)?, it.at)))
        };
        let focus =
            subject.filter(is_alarm).map(|it| (it, last(&snapshot.timeline))).or_else(recent);
        let incident =
            focus.map(|(warning, at)| incident(timeline, warning, at)).unwrap_or_default();
        Self { timeline, is_live, subject, incident, end: last(timeline) }
    }

    /// The part of the timeline that the charts show.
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
        let is_alarm =
            |mark: &&Mark| matches!(&mark.kind, MarkKind::Warning(_, it) if it.is_alarm());
        self.incident.iter().copied().find(is_alarm)
    }

    pub fn harm(&self) -> Option<&'a Mark> {
        self.incident.iter().copied().find(|mark| matches!(mark.kind, MarkKind::Harm(_)))
    }

    pub fn period(&self) -> String {
        let points = &self.timeline.points;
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
            _ if matches!(alarm.kind, MarkKind::Warning(None, _)) => {
                "Before the first sample.".to_owned()
            }
            Some((Ordering::Less, lead)) => format!("At {warned}, {lead} before the first harm."),
            Some((Ordering::Equal, _)) => format!("At {warned}, together with the first harm."),
            Some((Ordering::Greater, lag)) => format!("At {warned}, {lag} after the first harm."),
            None => format!("At {warned}. No harm to others is recorded."),
        };
        let ended = self.time(last.wall);
        let end = match last.kind {
            MarkKind::Gap(..) => {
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

    pub fn rows(&self) -> Vec<TimelineRow> {
        let sample = |wall, title: &str| TimelineRow {
            time: self.time(wall),
            class: "plain",
            title: title.to_owned(),
            detail: String::new(),
        };
        let points = &self.timeline.points;
        let first = points.first().map(|point| sample(point.wall, "First sample"));
        let last = points.last().map(|point| sample(point.wall, "Last sample"));
        let marks = self.timeline.marks.iter().map(|mark| self.row(mark));
        first.filter(|_| !self.is_live).into_iter().chain(marks).chain(last).collect()
    }

    fn row(&self, mark: &Mark) -> TimelineRow {
        let (class, title, detail) = match &mark.kind {
            MarkKind::Warning(change, warning) => {
                let title = match (change, warning.severity) {
                    (None, severity) => format!("Already open as {severity}"),
                    (Some(Change::Cleared), _) => "Cleared".to_owned(),
                    (Some(Change::Eased), severity) => format!("Eased to {severity}"),
                    (_, Severity::Info) => "First signal".to_owned(),
                    (_, Severity::Warning) => "Warning".to_owned(),
                    (_, Severity::Critical) => "Critical".to_owned(),
                };
                match change {
                    Some(Change::Cleared | Change::Eased) => {
                        ("healthy", title, format!("({})", warning.kind))
                    }
                    _ => (warning.severity.name(), title, warning.summary.raw().to_owned()),
                }
            }
            MarkKind::Harm(Warning { victims, .. }) => {
                let names = victims.iter().take(NAMED).map(|victim| victim.workload.to_string());
                let more = (victims.len() > NAMED).then(|| "and others".to_owned());
                let names: Vec<_> = names.chain(more).collect();
                ("critical", "First harm".to_owned(), format!("Stalled: {}.", names.join(", ")))
            }
            MarkKind::Gap(gap, lasted) => {
                let cause = match gap {
                    Gap::NoSamples => "",
                    Gap::AgentRestart => "The agent was restarted.",
                    Gap::Reboot => "The node rebooted.",
                };
                ("unknown", format!("No samples for {}", Roughly(*lasted)), cause.to_owned())
            }
        };
        TimelineRow { time: self.time(mark.wall), class, title, detail: printable(&detail) }
    }

    /// With its date, unless that is the last sample's.
    pub fn time(&self, wall: WallTime) -> String {
        let is_same_day =
            self.timeline.points.last().is_some_and(|last| last.wall.date() == wall.date());
        if is_same_day { wall.clock() } else { format!("{} {}", wall.date(), wall.clock()) }
    }
}

fn is_end(mark: &Mark) -> bool {
    matches!(mark.kind, MarkKind::Warning(Some(Change::Cleared), _) | MarkKind::Gap(Gap::Reboot, _))
}

/// The marks of `warning`'s cause around the time `at`.
fn incident<'a>(timeline: &'a Timeline, warning: &Warning, at: Duration) -> Vec<&'a Mark> {
    let belongs = |mark: &&Mark| match mark.warning() {
        // A second culprit's warning of the same kind has an end of its own.
        Some(other) if is_end(mark) && other.is_alarm() => other.is_same_incident(warning),
        Some(other) => other.is_same_family(warning),
        None => is_end(mark),
    };
    let marks: Vec<_> = timeline.marks.iter().filter(belongs).collect();
    let mut incidents = marks.split_inclusive(|mark| is_end(mark));
    incidents
        .rfind(|marks| marks[0].at <= at && marks[0].warning().is_some())
        .unwrap_or_default()
        .to_vec()
}
