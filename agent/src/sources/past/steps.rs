//! Turns a node's entries into one sample for each time step, at the history's own interval.

use std::time::Duration;

use anyhow::Result;

use super::{
    entry::{Entry, Figure, Millis, Past, Reading, Row},
    lookahead::{Lookahead, ONE_MISSED},
    machine::{Health, Machine, News},
    samples::{Samples, Series},
};
use crate::sample::{
    Sample,
    units::{Bytes, WallTime},
};

/// Rows this many intervals apart have a step missing between them.
const STEP_MISSING: f64 = 1.5;

/// A node that has had no sample for this long is silent. It is several failed scrapes, and well
/// beyond the 50 s after which Kubernetes marks a node NotReady.
const SILENT_AFTER: Duration = Duration::from_secs(120);

/// A mistyped year must not become millions of samples of an empty node.
const MOST_EMPTY_STEPS: u32 = 100_000;

pub enum Step<'a> {
    Sample(&'a Sample, Health),
    /// The last sample was at `from`. Without `until`, no other follows although the history goes on.
    Silent {
        from: WallTime,
        until: Option<WallTime>,
    },
    /// Samples are missing because the monitoring was down.
    Unwatched,
    /// The next sample is the first of a new boot.
    Rebooted(WallTime),
    NotReady(WallTime),
}

/// Plays the node at this index. `capacity` stands in for a history that does not tell it.
/// An error of `take` ends the play.
pub fn play(
    past: &dyn Past,
    node: usize,
    capacity: Option<Bytes>,
    take: &mut dyn FnMut(Step) -> Result<()>,
) -> Result<()> {
    let (ahead, samples) =
        (Lookahead::new(past.entries(node)?)?, Samples::new(&past.nodes()[node]));
    Player { past, ahead, samples, machine: Machine::new(capacity), take }.run()
}

struct Player<'a, I> {
    past: &'a dyn Past,
    ahead: Lookahead<I>,
    samples: Samples,
    machine: Machine,
    take: &'a mut dyn FnMut(Step) -> Result<()>,
}

impl<I: Iterator<Item = Result<Entry>>> Player<'_, I> {
    fn run(&mut self) -> Result<()> {
        let (mut rows, mut gaps) = (Vec::new(), Vec::new());
        let (mut last, mut complete_at) = (None::<Millis>, Millis(0));
        loop {
            self.ahead.next_step(&mut rows)?;
            let Some((first, now)) = rows.first().zip(rows.last()).map(|(a, b)| (a.time, b.time))
            else {
                break;
            };
            let is_after_gap = last.map_or(Ok(true), |last| self.bridge(last, first, &rows))?;
            // Where workloads are sampled at different instants, one step may not have them all.
            // Those that it lacks would look newly started in the next.
            if is_after_gap && first < now {
                complete_at = first.plus(self.ahead.interval * 2);
            }
            self.read_machine(now)?;
            gaps.clear();
            self.samples.record(&rows, now, is_after_gap, &mut gaps);
            self.samples.drop_gone(now, |series| next_row(&self.ahead, series));
            self.ahead.learn_interval(&mut gaps);
            if now >= complete_at {
                self.emit(now)?;
            }
            last = Some(now);
        }
        let (Some(last), (_, end)) = (last, self.past.period()) else { return Ok(()) };
        if self.is_silence(end.since(last)) {
            self.silence(last, None)?;
        }
        self.read_machine(end)
    }

    /// Accounts for the time from the last row to `next`, the first of `rows`. Returns whether
    /// samples are missing in it.
    fn bridge(&mut self, last: Millis, next: Millis, rows: &[Row]) -> Result<bool> {
        let (gap, interval) = (next.since(last), self.ahead.interval);
        if gap <= interval.mul_f64(STEP_MISSING) {
            return Ok(false);
        }
        // Steps without rows are a node without workloads, unless the same workloads are there on
        // both sides, or the node's own figures are missing as well.
        let inside = last.plus(interval)..next.minus(interval);
        let answers =
            |it: &Reading| matches!(it.figure, Figure::Available(_)) && inside.contains(&it.time);
        let is_mute = self.machine.has_exporter() && !self.ahead.readings.iter().any(answers);
        if !(self.samples.has_any_of(rows) || (is_mute && self.is_silence(gap))) {
            let interval = interval.max(Duration::from_secs(1));
            let times = (1..=MOST_EMPTY_STEPS).map(|count| last.plus(interval * count));
            for now in times.take_while(|now| now.plus(interval / 2) <= next) {
                self.read_machine(now)?;
                self.samples.drop_gone(now, |series| next_row(&self.ahead, series));
                self.emit(now)?;
            }
            return Ok(false);
        }
        if gap <= interval.mul_f64(ONE_MISSED) {
            return Ok(false);
        }
        self.samples.drop_restarted(rows);
        if self.is_silence(gap) {
            self.silence(last, Some(next))?;
        }
        Ok(true)
    }

    fn is_silence(&self, gap: Duration) -> bool {
        gap >= SILENT_AFTER && gap > self.ahead.interval.mul_f64(ONE_MISSED)
    }

    fn silence(&mut self, from: Millis, until: Option<Millis>) -> Result<()> {
        let was_watched = self.past.was_watching(from, until.unwrap_or(self.past.period().1))?;
        let silent = Step::Silent { from: from.wall(), until: until.map(Millis::wall) };
        (self.take)(if was_watched { silent } else { Step::Unwatched })
    }

    /// Takes the readings that are nearer to this step than to the next.
    fn read_machine(&mut self, now: Millis) -> Result<()> {
        let until = now.plus(self.ahead.interval / 2);
        while let Some(reading) = self.ahead.readings.pop_front_if(|it| it.time <= until) {
            match self.machine.read(reading) {
                Some(News::Rebooted(at)) => {
                    self.samples.reboot();
                    (self.take)(Step::Rebooted(at))?;
                }
                Some(News::NotReady(at)) => (self.take)(Step::NotReady(at))?,
                None => {}
            }
        }
        Ok(())
    }

    fn emit(&mut self, now: Millis) -> Result<()> {
        self.samples.set_time(now);
        self.samples.sample.memory = self.machine.memory(self.samples.sum());
        (self.take)(Step::Sample(&self.samples.sample, self.machine.take_health()))
    }
}

/// When a workload that this step lacks has its next row, if it has only missed a scrape or is
/// sampled less often than the others.
fn next_row<I: Iterator<Item = Result<Entry>>>(
    ahead: &Lookahead<I>,
    series: &Series,
) -> Option<Millis> {
    let mut coming = ahead.coming(series.subject.key);
    let next = coming.next()?;
    let pace = series.pace.or_else(|| Some(coming.next()?.since(next))).unwrap_or_default();
    let is_in_time = next.since(series.last_row) <= pace.max(ahead.interval).mul_f64(ONE_MISSED);
    (is_in_time || series.subject.is_one_run).then_some(next)
}
