//! Cuts a node's rows into time steps, and keeps the next few minutes of them in view. Only what
//! comes next tells a missed scrape from a workload that has gone.

use std::{collections::VecDeque, time::Duration};

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::entry::{Entry, Millis, Reading, Row};

/// Rows this many intervals apart have at most one scrape missing between them.
pub const ONE_MISSED: f64 = 2.5;

/// Enough for two rows of a workload that is sampled every five minutes, among faster ones.
const LEAST_REACH: Duration = Duration::from_secs(660);

/// The interval is the median of so many steps, so that a gap does not move it.
const STEPS_REMEMBERED: usize = 9;

/// The first guess at the interval reads no more rows than this.
const MOST_FIRST_ROWS: usize = 50_000;

/// For a history in which no workload has two rows and all rows have one time.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

pub struct Lookahead<I> {
    entries: std::iter::Fuse<I>,
    rows: VecDeque<Row>,
    pub readings: VecDeque<Reading>,
    read_until: Millis,
    /// The usual time between two rows of one workload.
    pub interval: Duration,
    intervals: VecDeque<Duration>,
    keys_in_step: FxHashSet<u64>,
}

impl<I: Iterator<Item = Result<Entry>>> Lookahead<I> {
    pub fn new(entries: I) -> Result<Self> {
        let mut ahead = Self {
            entries: entries.fuse(),
            rows: VecDeque::new(),
            readings: VecDeque::new(),
            read_until: Millis(0),
            interval: DEFAULT_INTERVAL,
            intervals: VecDeque::new(),
            keys_in_step: FxHashSet::default(),
        };
        ahead.interval = ahead.first_interval()?.unwrap_or(DEFAULT_INTERVAL);
        ahead.intervals = [ahead.interval; STEPS_REMEMBERED].into();
        Ok(ahead)
    }

    fn first_interval(&mut self) -> Result<Option<Duration>> {
        let (mut seen, mut gaps) = (FxHashMap::<u64, (Millis, usize)>::default(), Vec::new());
        for index in 0..MOST_FIRST_ROWS {
            while self.rows.len() <= index && self.read()? {}
            let Some(row) = self.rows.get(index) else { break };
            let (last, count) = seen.entry(row.subject.key).or_insert((row.time, 0));
            gaps.extend((*count > 0).then(|| row.time.since(*last)));
            (*last, *count) = (row.time, *count + 1);
            if *count > STEPS_REMEMBERED {
                break;
            }
        }
        let between_any = self.rows.iter().zip(self.rows.iter().skip(1));
        let between_any = between_any.map(|(row, next)| next.time.since(row.time));
        Ok(median(&mut gaps).or_else(|| between_any.filter(|gap| !gap.is_zero()).min()))
    }

    /// False at the end.
    fn read(&mut self) -> Result<bool> {
        let Some(entry) = self.entries.next().transpose()? else { return Ok(false) };
        self.read_until = entry.time();
        match entry {
            Entry::Row(row) => self.rows.push_back(row),
            Entry::Reading(reading) => self.readings.push_back(reading),
        }
        Ok(true)
    }

    /// Fills `step` with the next rows: all those of one time and, where workloads are sampled at
    /// different instants, those after it until one repeats. It stays empty at the end.
    pub fn next_step(&mut self, step: &mut Vec<Row>) -> Result<()> {
        step.clear();
        self.keys_in_step.clear();
        while self.rows.is_empty() && self.read()? {}
        let Some(start) = self.rows.front().map(|row| row.time) else { return Ok(()) };
        let end = start.plus(self.interval);
        let horizon = end.plus(LEAST_REACH.max(self.interval.mul_f64(ONE_MISSED)));
        while self.read_until <= horizon && self.read()? {}

        while let Some(time) = self.rows.front().map(|row| row.time)
            && (time == start || time < end)
        {
            let count = self.rows.partition_point(|row| row.time == time);
            let mut keys = self.rows.range(..count).map(|row| row.subject.key);
            if !keys.all(|key| self.keys_in_step.insert(key)) && time > start {
                break;
            }
            step.extend(self.rows.drain(..count));
        }
        Ok(())
    }

    /// The times of a series' coming rows, as far as they are in view.
    pub fn coming(&self, key: u64) -> impl Iterator<Item = Millis> {
        self.rows.iter().filter(move |row| row.subject.key == key).map(|row| row.time)
    }

    /// `gaps` has, for the workloads of the last step, the time since their rows before it.
    pub fn learn_interval(&mut self, gaps: &mut [Duration]) {
        let Some(gap) = median(gaps) else { return };
        self.intervals.pop_front();
        self.intervals.push_back(gap);
        self.interval = median(&mut Vec::from(self.intervals.clone())).unwrap_or(gap);
    }
}

/// The lower one, for an even count.
pub fn median<T: Ord + Copy>(values: &mut [T]) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}
