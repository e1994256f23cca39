//! An amount over time, from seconds to days, in a fixed 1.3 KiB.
//!
//! Each tier keeps the peak of each of its last 40 steps, and its steps are four
//! times as long as those of the tier before. Peaks, because it is the top of a
//! garbage collector's sawtooth that exhausts a pool.

use std::{marker::PhantomData, ops::Range};

use super::window::{STEPS, TIERS, Tier, step_seconds};
use crate::sample::units::{Amount, Bytes, Uptime};

/// Samples that are more seconds apart than this have a gap between them, as across a restart of
/// the agent. A guess: well above the longest delay of a tick in the lab's thrashing guests.
const LONGEST_STEP: u64 = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Series<A = Bytes> {
    /// The second since boot of the latest value.
    second: u64,
    /// This and the peaks count multiples of `A::RESOLUTION`.
    latest: u32,
    /// A ring buffer for each tier.
    peaks: Box<[[u32; STEPS]; TIERS]>,
    unit: PhantomData<A>,
}

pub(super) fn stored<A: Amount>(amount: A) -> u32 {
    (amount.base_units() / A::RESOLUTION).try_into().unwrap_or(u32::MAX)
}

pub(super) fn amount<A: Amount>(stored: u32) -> A {
    A::new(u64::from(stored) * A::RESOLUTION)
}

impl<A: Amount> Series<A> {
    /// A series that has always been at `level`.
    pub fn flat(at: Uptime, level: A) -> Self {
        let latest = stored(level);
        Self {
            second: at.as_secs(),
            latest,
            peaks: Box::new([[latest; STEPS]; TIERS]),
            unit: PhantomData,
        }
    }

    pub fn record(&mut self, at: Uptime, level: A) {
        let (second, value) = (at.as_secs().max(self.second), stored(level));
        let gap = second - self.second;
        // Between two samples nothing is known to have changed. But across a restart of the agent,
        // or in a stored history, a leak must not turn into a step.
        let from = f64::from(self.latest);
        let slope = if gap > LONGEST_STEP { (f64::from(value) - from) / gap as f64 } else { 0.0 };
        for (tier, ring) in self.peaks.iter_mut().enumerate() {
            let (last, step) = (self.second >> (2 * tier), second >> (2 * tier));
            // The coarser steps hold this peak already, and touching them misses the cache.
            if step == last && value <= self.latest {
                break;
            }
            for skipped in (last + 1).max(step.saturating_sub(STEPS as u64))..step {
                let passed = ((skipped + 1) << (2 * tier)) - self.second;
                ring[skipped as usize % STEPS] = (from + slope * passed as i64 as f64) as u32;
            }
            let peak = &mut ring[step as usize % STEPS];
            *peak = if step == last { value.max(*peak) } else { value };
        }
        (self.second, self.latest) = (second, value);
    }

    /// A new series starts level, since what came before its first value is not known.
    pub fn record_or_start(series: &mut Option<Self>, at: Uptime, level: A) {
        series.get_or_insert_with(|| Self::flat(at, level)).record(at, level);
    }

    pub fn latest(&self) -> A {
        amount(self.latest)
    }

    /// The highest value between so many seconds ago, within the last 40.
    pub fn recent_peak(&self, seconds_ago: Range<usize>) -> A {
        amount(self.unrolled(0).highest(seconds_ago))
    }

    /// The peak of each step, the newest first.
    pub fn steps(&self, tier: Tier) -> [A; STEPS] {
        let mut peaks = self.unrolled(tier.0).0.map(amount);
        peaks.reverse();
        peaks
    }

    /// The highest value that it remembers.
    pub fn highest(&self) -> A {
        amount(self.peaks[TIERS - 1].into_iter().max().unwrap_or(0))
    }

    /// The lowest peak of any step that it remembers, or the latest value.
    pub fn lowest(&self) -> A {
        amount(self.peaks.as_flattened().iter().fold(self.latest, |lowest, &peak| lowest.min(peak)))
    }

    /// Raises the whole past, for an amount that was there all along but has only now been read.
    pub fn shift(&mut self, by: A) {
        let values = self.peaks.as_flattened_mut().iter_mut().chain([&mut self.latest]);
        values.for_each(|value| *value = value.saturating_add(stored(by)));
    }

    /// The second of the latest value, that value, and each tier's ring buffer.
    pub fn as_raw(&self) -> (u64, u32, &[[u32; STEPS]]) {
        (self.second, self.latest, &*self.peaks)
    }

    /// The reverse of `as_raw`. `None` if the number of tiers is wrong.
    pub fn from_raw(second: u64, latest: u32, peaks: Vec<[u32; STEPS]>) -> Option<Self> {
        Some(Self { second, latest, peaks: peaks.try_into().ok()?, unit: PhantomData })
    }

    /// The seconds that have begun of the tier's newest step.
    pub(super) fn seconds_in_newest(&self, tier: usize) -> u64 {
        self.second % step_seconds(tier) + 1
    }

    /// The stored peaks of a tier's steps, the oldest first.
    pub(super) fn unrolled(&self, tier: usize) -> Steps {
        let oldest = ((self.second >> (2 * tier)) + 1) as usize % STEPS;
        let ((newer, older), mut steps) = (self.peaks[tier].split_at(oldest), [0; STEPS]);
        steps[..older.len()].copy_from_slice(older);
        steps[older.len()..].copy_from_slice(newer);
        Steps(steps)
    }
}

pub(super) struct Steps([u32; STEPS]);

impl Steps {
    /// The oldest first. What lies beyond the last step is left out.
    pub fn back(&self, steps_ago: Range<usize>) -> &[u32] {
        let end = STEPS.saturating_sub(steps_ago.start);
        &self.0[STEPS.saturating_sub(steps_ago.end).min(end)..end]
    }

    pub fn highest(&self, steps_ago: Range<usize>) -> u32 {
        self.back(steps_ago).iter().fold(0, |highest, &peak| highest.max(peak))
    }

    pub fn lowest(&self, steps_ago: Range<usize>) -> u32 {
        self.back(steps_ago).iter().fold(u32::MAX, |lowest, &peak| lowest.min(peak))
    }
}
