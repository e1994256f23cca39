//! A node's whole history in a bounded number of evenly spaced points. Each is the moment of least
//! headroom in its stretch of time, so no peak is lost.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::spans::between;
use crate::{
    engine::Engine,
    sample::{Sample, units::WallTime},
    snapshot::{Headroom, Point},
};

/// When there are more, the stretches double in length. A chart is about 800 pixels wide.
const MOST_POINTS: usize = 800;

/// How many of the largest workloads a point holds, beside the culprits.
const LARGEST: usize = 12;

pub struct Chart {
    points: Vec<Point>,
    stretch: Duration,
    start: Option<WallTime>,
}

impl Chart {
    pub fn new() -> Self {
        Self { points: Vec::new(), stretch: Duration::from_secs(1), start: None }
    }

    pub fn record(&mut self, sample: &Sample, engine: &Engine, follows_gap: bool) {
        let incidents = &engine.tracker.incidents;
        let point = Point {
            at: between(*self.start.get_or_insert(sample.wall), sample.wall),
            wall: sample.wall,
            follows_gap,
            severity: incidents.iter().map(|incident| incident.severity).max(),
            headroom: engine.levels.memory.map(Headroom::from),
            free_pids: None,
            stalled: Default::default(),
            held: Box::default(),
        };
        if let Some(kept) = self.add(point) {
            let culprits = incidents.iter().filter_map(|incident| incident.culprit.as_ref());
            let mut cgroups: Vec<_> = sample.cgroups.iter().skip(1).collect();
            cgroups.sort_by_key(|it| {
                Reverse((culprits.clone().any(|c| c.id == it.info.id), it.usage))
            });
            let largest = cgroups.iter().take(LARGEST);
            kept.held =
                largest.filter_map(|it| Some((it.info.workload.clone(), it.usage?))).collect();
        }
        while self.points.len() > MOST_POINTS {
            self.stretch *= 2;
            std::mem::take(&mut self.points).into_iter().for_each(|point| _ = self.add(point));
        }
    }

    /// Returns the point if it now stands for its stretch.
    fn add(&mut self, point: Point) -> Option<&mut Point> {
        let stretch = |point: &Point| point.at.as_secs() / self.stretch.as_secs();
        let Some(last) = self.points.pop_if(|last| stretch(last) == stretch(&point)) else {
            return Some(self.points.push_mut(point));
        };
        let (severity, follows_gap) =
            (last.severity.max(point.severity), last.follows_gap || point.follows_gap);
        let headroom = |point: &Point| point.headroom.map(|it| Reverse(it.expected));
        let is_worse = headroom(&point) > headroom(&last);
        let worst = if is_worse { point } else { last };
        let kept = self.points.push_mut(Point { severity, follows_gap, ..worst });
        is_worse.then_some(kept)
    }

    pub fn finish(self) -> Vec<Arc<Point>> {
        self.points.into_iter().map(Arc::new).collect()
    }
}
