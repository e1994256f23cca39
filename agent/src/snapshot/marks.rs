//! The marks on a timeline: how the warnings changed, the first harm, and the gaps.

use std::{sync::Arc, time::Duration};

use super::warning::{Event, Warning};
use crate::{incidents::Change, sample::units::WallTime};

/// Why samples are missing. Where several apply, the last one says most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    NoSamples,
    AgentRestart,
    Reboot,
}

pub enum MarkKind {
    /// Without a change, the warning is older than the samples.
    Warning(Option<Change>, Warning),
    /// The warning has its first victims.
    Harm(Warning),
    /// It starts at the mark, and lasts this long.
    Gap(Gap, Duration),
}

pub struct Mark {
    /// Since the timeline's first point.
    pub at: Duration,
    pub wall: WallTime,
    pub kind: MarkKind,
}

impl Mark {
    pub fn warning(&self) -> Option<&Warning> {
        match &self.kind {
            MarkKind::Warning(_, warning) | MarkKind::Harm(warning) => Some(warning),
            MarkKind::Gap(..) => None,
        }
    }

    fn matters(&self) -> bool {
        matches!(self.kind, MarkKind::Gap(Gap::Reboot, _))
            || self.warning().is_some_and(Warning::is_alarm)
    }
}

#[derive(Clone)]
pub struct Marks {
    marks: Vec<Arc<Mark>>,
    capacity: usize,
    /// How many had to make room.
    pub left_out: usize,
    /// One warning for each family that has any, and whether the family has done harm.
    open: Vec<(Arc<Warning>, bool)>,
}

impl Marks {
    pub(super) fn new(capacity: usize) -> Self {
        Self { marks: Vec::new(), capacity, left_out: 0, open: Vec::new() }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Mark> + Clone {
        self.marks.iter().map(Arc::as_ref)
    }

    pub(super) fn note_warnings(
        &mut self,
        (at, wall): (Duration, WallTime),
        warnings: &[Warning],
        events: &[Event],
    ) {
        for Event { change, warning } in events {
            self.insert(Mark { at, wall, kind: MarkKind::Warning(Some(*change), warning.clone()) });
        }
        self.open.retain(|(open, _)| warnings.iter().any(|it| it.is_same_family(open)));
        for warning in warnings {
            let known = self.open.iter().position(|(open, _)| open.is_same_family(warning));
            let index = known.unwrap_or_else(|| {
                let is_new =
                    |it: &Event| it.change == Change::Raised && it.warning.kind == warning.kind;
                if !events.iter().any(is_new) {
                    self.insert(Mark { at, wall, kind: MarkKind::Warning(None, warning.clone()) });
                }
                self.open.push((Arc::new(warning.clone()), false));
                self.open.len() - 1
            });
            let does_harm = warning.is_alarm() && !warning.victims.is_empty();
            if does_harm && !std::mem::replace(&mut self.open[index].1, true) {
                // A stuck thread was harmed from the start of its wait.
                let waited = warning.victims.iter().filter_map(|it| it.oldest_wait_seconds).max();
                let ago = Duration::from_secs(waited.unwrap_or(0)).min(at);
                let wall = WallTime(wall.0.saturating_sub(ago.as_secs()));
                self.insert(Mark { at: at - ago, wall, kind: MarkKind::Harm(warning.clone()) });
            }
        }
    }

    pub(super) fn forget_before(&mut self, at: Duration) {
        self.marks.retain(|mark| mark.at >= at);
    }

    /// When it is full, marks of `info` go first, so that they never push a real warning out.
    pub(super) fn insert(&mut self, mark: Mark) {
        if self.marks.len() >= self.capacity {
            self.marks.remove(self.marks.iter().position(|mark| !mark.matters()).unwrap_or(0));
            self.left_out += 1;
        }
        self.marks.insert(self.marks.partition_point(|other| other.at <= mark.at), Arc::new(mark));
    }
}
