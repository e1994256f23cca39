//! The node's past, for charts, in a fixed number of points.
//!
//! When it is full, the point goes whose neighbours are closest for their age. So the spacing
//! grows with the age, and the last minute and the last day are both drawn well.

use std::{sync::Arc, time::Duration};

use super::{
    headroom::Headroom,
    marks::{Gap, Mark, MarkKind, Marks},
    warning::{Event, Warning},
    workloads::Activity,
};
use crate::{
    detectors::Severity,
    sample::{
        Counter, Counters, Sample, Workload,
        units::{Bytes, Threads, Uptime, WallTime},
    },
};

/// Samples come once a second. Further apart than this, some are missing. A guess.
const LONGEST_STEP: Duration = Duration::from_secs(4);

/// Points under a warning are kept this many times as dense. Chosen by eye.
const WARNED_DENSITY: f64 = 8.0;

/// The ways of stalling that are charted. They overlap, so they are never added.
pub const CAUSES: [(&[Counter], &str); 6] = [
    (&[Counter::WaitMemory], "waiting for memory"),
    (&[Counter::ReclaimNode, Counter::ReclaimLimit], "reclaiming memory"),
    (&[Counter::WaitIo], "waiting for a disk"),
    (&[Counter::WaitOther], "blocked on a lock or a mount"),
    (&[Counter::WaitUnknown], "blocked in D state"),
    (&[Counter::RunDelay], "daemons waiting for a CPU"),
];

#[derive(Clone, Copy)]
pub struct Size {
    points: usize,
    /// How many workloads' memory a point holds.
    workloads: usize,
    marks: usize,
    /// Older points are dropped.
    reach: Duration,
}

impl Size {
    /// A little over 100 KiB, however many pods there are.
    pub const AGENT: Self =
        Self { points: 200, workloads: 16, marks: 40, reach: Duration::from_secs(12 * 3600) };
    pub const REPORT: Self =
        Self { points: 1000, workloads: 1024, marks: 300, reach: Duration::MAX };
}

#[derive(Clone)]
pub struct Point {
    /// Since the first point. It runs on through reboots and steps of the wall clock.
    pub at: Duration,
    pub wall: WallTime,
    /// Nothing is known of the time since the point before.
    pub follows_gap: bool,
    /// Of the worst open warning.
    pub severity: Option<Severity>,
    pub headroom: Option<Headroom>,
    pub free_pids: Option<Threads>,
    /// Seconds so far for each of [`CAUSES`], so that a point can go without loss.
    pub stalled: [Option<f64>; CAUSES.len()],
    /// Of the culprits, the growers and the largest.
    pub held: Box<[(Arc<Workload>, Bytes)]>,
}

/// A clone shares its points.
#[derive(Clone)]
pub struct Timeline {
    pub points: Vec<Arc<Point>>,
    pub marks: Marks,
    size: Size,
    last_sample: Uptime,
    stalled: Counters,
    pending_gap: Option<Gap>,
}

/// What the timeline takes from one sample.
pub struct Entry<'a> {
    pub sample: &'a Sample,
    pub headroom: Option<Headroom>,
    pub free_pids: Option<Threads>,
    pub workloads: &'a [Activity],
    pub warnings: &'a [Warning],
    pub events: &'a [Event],
}

impl Timeline {
    pub fn new(size: Size) -> Self {
        Self {
            points: Vec::new(),
            marks: Marks::new(size.marks),
            size,
            last_sample: Uptime::default(),
            stalled: Counters::default(),
            pending_gap: None,
        }
    }

    /// The next sample does not follow from the last.
    pub fn interrupt(&mut self, gap: Gap) {
        self.pending_gap = self.pending_gap.max(Some(gap));
    }

    pub(super) fn record(&mut self, entry: &Entry) {
        let (at, gap) = self.advance(entry.sample);
        let mut gained = Counters::default();
        entry.workloads.iter().for_each(|activity| gained.add_all(&activity.gained));
        self.stalled.add_all(&gained);
        let seconds = |counters: &[Counter]| {
            // An agent can come back without its probes.
            let known = counters.iter().filter_map(|&it| gained.get(it).and(self.stalled.get(it)));
            known.map(|micros| micros as f64 / 1e6).reduce(|a, b| a + b)
        };
        let point = Point {
            at,
            wall: entry.sample.wall,
            follows_gap: gap.is_some(),
            severity: entry.warnings.iter().map(|warning| warning.severity).max(),
            headroom: entry.headroom,
            free_pids: entry.free_pids,
            stalled: CAUSES.map(|(counters, _)| seconds(counters)),
            held: notable(entry, self.size.workloads),
        };
        if let Some((gap, before)) = gap.zip(self.points.last()) {
            let kind = MarkKind::Gap(gap, at - before.at);
            self.marks.insert(Mark { at: before.at, wall: before.wall, kind });
        }
        self.marks.note_warnings((at, point.wall), entry.warnings, entry.events);
        self.points.push(Arc::new(point));
        self.make_room(at);
    }

    fn advance(&mut self, sample: &Sample) -> (Duration, Option<Gap>) {
        let before = std::mem::replace(&mut self.last_sample, sample.at);
        let (gap, elapsed) = (self.pending_gap.take(), sample.at.since(before));
        let Some(last) = self.points.last() else { return (Duration::ZERO, None) };
        let gap = gap.or((elapsed > LONGEST_STEP || sample.at < before).then_some(Gap::NoSamples));
        // Only the wall clock tells how long the node was down.
        let elapsed = match gap == Some(Gap::Reboot) || sample.at < before {
            true => Duration::from_secs(sample.wall.0.saturating_sub(last.wall.0).max(1)),
            false => elapsed,
        };
        // A damaged clock must not overflow the charts' arithmetic.
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        (last.at + elapsed.min(YEAR), gap)
    }

    fn make_room(&mut self, now: Duration) {
        let expired = self.points.partition_point(|point| now - point.at > self.size.reach);
        self.points.drain(..expired);
        self.marks.forget_before(now.saturating_sub(self.size.reach));
        if self.points.len() <= self.size.points {
            return;
        }
        let loss = |[before, point, after]: &[Arc<Point>; 3]| {
            let is_edge =
                point.follows_gap || after.follows_gap || point.severity != before.severity;
            let density = if point.severity > Some(Severity::Info) { WARNED_DENSITY } else { 1.0 };
            let hole = (after.at - before.at).as_secs_f64();
            if is_edge { f64::MAX } else { hole * density / (now - before.at).as_secs_f64() }
        };
        let losses = self.points.array_windows().map(loss).zip(1..);
        let least = losses.filter(|(loss, _)| *loss < f64::MAX).min_by(|a, b| a.0.total_cmp(&b.0));
        self.points.remove(least.map_or(0, |(_, index)| index));
    }
}

/// The workloads whose memory a point holds. Half are those that grow fastest, which need not be
/// large yet, and the rest are the largest.
fn notable(entry: &Entry, places: usize) -> Box<[(Arc<Workload>, Bytes)]> {
    let mut all: Vec<_> = entry.workloads.iter().filter(|it| it.held.is_some()).collect();
    if all.len() > places {
        let urgency = |it: &Activity| match it.is_blamed(entry.warnings) {
            true => (f64::MAX, it.held),
            false => (it.growth.0, it.held),
        };
        let growers = places / 2;
        all.select_nth_unstable_by(growers, |a, b| {
            let (a, b) = (urgency(a), urgency(b));
            b.0.total_cmp(&a.0).then(b.1.cmp(&a.1))
        });
        all[growers..].select_nth_unstable_by(places - growers, |a, b| b.held.cmp(&a.held));
    }
    all.iter().take(places).filter_map(|it| Some((it.workload.clone(), it.held?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::units::ByteRate;

    fn record(timeline: &mut Timeline, second: u64, wall: u64, workloads: &[Activity]) {
        let sample =
            &Sample { at: Uptime::from_secs(second), wall: WallTime(wall), ..Sample::default() };
        timeline.record(&Entry {
            sample,
            headroom: None,
            free_pids: None,
            workloads,
            warnings: &[],
            events: &[],
        });
    }

    #[test]
    fn it_stays_small_and_every_age_keeps_its_detail() {
        let mut timeline = Timeline::new(Size::AGENT);
        (0..50_000).for_each(|second| record(&mut timeline, second, second, &[]));
        let ages: Vec<_> = timeline.points.iter().map(|it| 49_999 - it.at.as_secs()).collect();
        assert!(ages.len() <= 200 && (38_000..=43_200).contains(&ages[0]), "{ages:?}");
        assert!(ages.array_windows().all(|[old, young]| old - young <= 1 + old / 10), "{ages:?}");
    }

    #[test]
    fn time_runs_on_through_a_stepped_clock_a_gap_and_a_reboot() {
        let mut timeline = Timeline::new(Size::AGENT);
        for (second, wall) in [(100, 5000), (101, 900), (111, 910)] {
            record(&mut timeline, second, wall, &[]);
        }
        timeline.interrupt(Gap::Reboot);
        record(&mut timeline, 3, 970, &[]);
        let times: Vec<_> = timeline.points.iter().map(|it| it.at.as_secs()).collect();
        assert_eq!(times, [0, 1, 11, 71]);
        let gaps = timeline.marks.iter().filter_map(|mark| match mark.kind {
            MarkKind::Gap(gap, lasted) => Some((gap, lasted.as_secs())),
            _ => None,
        });
        assert_eq!(gaps.collect::<Vec<_>>(), [(Gap::NoSamples, 10), (Gap::Reboot, 60)]);
    }

    #[test]
    fn a_stall_that_is_no_longer_measured_is_unknown() {
        let (mut timeline, mut measured) = (Timeline::new(Size::AGENT), Activity::default());
        measured.gained.add(Counter::WaitMemory, 500_000);
        record(&mut timeline, 0, 0, &[measured]);
        record(&mut timeline, 1, 1, &[Activity::default()]);
        let stalled: Vec<_> = timeline.points.iter().map(|point| point.stalled[0]).collect();
        assert_eq!(stalled, [Some(0.5), None]);
    }

    #[test]
    fn a_small_grower_is_kept_beside_the_largest() {
        let workloads = (1..=250).map(|mib| {
            let mut activity = Activity::default();
            activity.held = Some(Bytes::mib(mib));
            activity.growth = ByteRate::new(if mib == 7 { 1e6 } else { 0.0 });
            activity
        });
        let mut timeline = Timeline::new(Size::AGENT);
        record(&mut timeline, 0, 0, &workloads.collect::<Vec<_>>());
        let mut kept: Vec<_> = timeline.points[0].held.iter().map(|it| it.1.0 >> 20).collect();
        kept.sort();
        assert_eq!(kept, [7].into_iter().chain(236..=250).collect::<Vec<_>>());
    }
}
