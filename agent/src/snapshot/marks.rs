//! The moments of a timeline: how the warnings changed, the first harm, and the gaps.

use std::{sync::Arc, time::Duration};

use super::Point;
use crate::{
    detectors::{Finding, Kind, Severity},
    incidents::{Change, Event, Warning},
    sample::units::WallTime,
};

/// Why samples are missing. Where several apply, the last one says most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    NoSamples,
    AgentRestart,
    Reboot,
}

pub enum Happened {
    /// Without a change, the warning is older than the samples.
    Warning(Option<Change>, Finding),
    Harm(Finding),
    /// It starts at the mark, and lasts this long.
    Gap(Gap, Duration),
}

pub struct Mark {
    /// As in [`Point`].
    pub at: Duration,
    pub wall: WallTime,
    pub what: Happened,
}

impl Mark {
    pub fn finding(&self) -> Option<&Finding> {
        match &self.what {
            Happened::Warning(_, finding) | Happened::Harm(finding) => Some(finding),
            Happened::Gap(..) => None,
        }
    }

    fn matters(&self) -> bool {
        matches!(self.what, Happened::Gap(Gap::Reboot, _))
            || self.finding().is_some_and(|finding| finding.severity > Severity::Info)
    }
}

#[derive(Clone)]
pub struct Marks {
    marks: Vec<Arc<Mark>>,
    capacity: usize,
    /// How many had to make room.
    pub left_out: usize,
    /// The causes that have a warning, and whether each has done harm.
    open: Vec<(Kind, bool)>,
}

impl Marks {
    pub(super) fn new(capacity: usize) -> Self {
        Self { marks: Vec::new(), capacity, left_out: 0, open: Vec::new() }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Mark> + Clone {
        self.marks.iter().map(Arc::as_ref)
    }

    pub(super) fn note_gap(&mut self, before: &Point, gap: Gap, lasted: Duration) {
        self.add(before, Happened::Gap(gap, lasted));
    }

    pub(super) fn note_warnings(&mut self, now: &Point, warnings: &[Warning], events: &[Event]) {
        for Event { change, warning } in events {
            self.add(now, Happened::Warning(Some(*change), warning.finding.clone()));
        }
        self.open.retain(|(kind, _)| warnings.iter().any(|it| it.finding.kind.is_akin_to(*kind)));
        for Warning { finding, .. } in warnings {
            let known = self.open.iter().position(|(kind, _)| kind.is_akin_to(finding.kind));
            let index = known.unwrap_or_else(|| {
                let is_new = |event: &Event| {
                    event.change == Change::Raised && event.warning.finding.kind == finding.kind
                };
                if !events.iter().any(is_new) {
                    self.add(now, Happened::Warning(None, finding.clone()));
                }
                self.open.push((finding.kind, false));
                self.open.len() - 1
            });
            let does_harm = finding.severity > Severity::Info && !finding.victims.is_empty();
            if does_harm && !std::mem::replace(&mut self.open[index].1, true) {
                // A stuck thread was harmed from the start of its wait.
                let waited = finding.victims.iter().filter_map(|victim| victim.oldest_wait).max();
                let ago = waited.unwrap_or_default().min(now.at);
                let wall = WallTime(now.wall.0.saturating_sub(ago.as_secs()));
                self.insert(Mark { at: now.at - ago, wall, what: Happened::Harm(finding.clone()) });
            }
        }
    }

    pub(super) fn forget_before(&mut self, at: Duration) {
        self.marks.retain(|mark| mark.at >= at);
    }

    fn add(&mut self, point: &Point, what: Happened) {
        self.insert(Mark { at: point.at, wall: point.wall, what });
    }

    /// A stream of `info` does not push the one real warning out.
    fn insert(&mut self, mark: Mark) {
        if self.marks.len() >= self.capacity {
            self.marks.remove(self.marks.iter().position(|mark| !mark.matters()).unwrap_or(0));
            self.left_out += 1;
        }
        self.marks.insert(self.marks.partition_point(|other| other.at <= mark.at), Arc::new(mark));
    }
}
