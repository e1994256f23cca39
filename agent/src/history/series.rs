//! An amount over time, from seconds to days, in a fixed 1.3 KiB.
//!
//! Each tier keeps the peak of each of its last 40 steps, and its steps are four
//! times as long as those of the tier before. Peaks, because it is the top of a
//! garbage collector's sawtooth that reaches the cliff.

use std::{marker::PhantomData, time::Duration};

use minicbor::{Decode, Encode};

use crate::sample::units::{Bytes, Threads, Uptime};

const TIERS: usize = 8;
const STEPS: usize = 40;

/// More seconds than this between two samples are a gap.
const LONGEST_STEP: u64 = 10;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Series<A = Bytes> {
    #[n(0)]
    second: u64,
    #[n(1)]
    latest: u32,
    /// Rings, in grains.
    #[n(2)]
    peaks: Box<[[u32; STEPS]; TIERS]>,
    #[cbor(skip)]
    unit: PhantomData<A>,
}

/// A stretch of time that ends now.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    tier: usize,
    steps_per_quarter: usize,
}

impl Window {
    /// From 4 s to 6 days, each twice the one before. So for any rise there is one
    /// that holds all of it, and whose second half lies within it.
    pub fn all() -> impl Iterator<Item = Self> {
        let shortest = [1, 2].map(|steps_per_quarter| Self { tier: 0, steps_per_quarter });
        let rest = (0..TIERS)
            .flat_map(|tier| [4, 8].map(|steps_per_quarter| Self { tier, steps_per_quarter }));
        shortest.into_iter().chain(rest)
    }

    pub fn length(self) -> Duration {
        Duration::from_secs(4 * self.steps_per_quarter as u64 * step_seconds(self.tier))
    }
}

/// How a series moved over a window.
#[derive(Clone, Copy, Debug)]
pub struct Rise<A = Bytes> {
    /// The peak of the last quarter.
    pub peak: A,
    /// From the peak before the window to `peak`.
    pub grown: A,
    /// Base units a second, over the second half.
    pub per_second: f64,
    /// Both of the last two quarters have their part in the rate, and the series
    /// has not fallen back. A step has not, and neither has growth that has ended.
    pub is_going: bool,
}

const fn step_seconds(tier: usize) -> u64 {
    1 << (2 * tier)
}

/// What a series can hold.
pub trait Amount: Copy {
    /// How many base units one stored unit is.
    const GRAIN: u64;
    fn new(base_units: u64) -> Self;
    fn base_units(self) -> u64;
}

impl Amount for Bytes {
    const GRAIN: u64 = 64 << 10;
    fn new(bytes: u64) -> Self {
        Self(bytes)
    }
    fn base_units(self) -> u64 {
        self.0
    }
}

impl Amount for Threads {
    const GRAIN: u64 = 1;
    fn new(threads: u64) -> Self {
        Self(threads)
    }
    fn base_units(self) -> u64 {
        self.0
    }
}

fn grains<A: Amount>(amount: A) -> u32 {
    (amount.base_units() / A::GRAIN).try_into().unwrap_or(u32::MAX)
}

fn amount<A: Amount>(grains: u32) -> A {
    A::new(u64::from(grains) * A::GRAIN)
}

impl<A: Amount> Series<A> {
    /// A series that has always been at `level`.
    pub fn flat(at: Uptime, level: A) -> Self {
        let latest = grains(level);
        Self {
            second: at.as_secs(),
            latest,
            peaks: Box::new([[latest; STEPS]; TIERS]),
            unit: PhantomData,
        }
    }

    pub fn record(&mut self, at: Uptime, level: A) {
        let (second, value) = (at.as_secs().max(self.second), grains(level));
        let gap = second - self.second;
        for (tier, ring) in self.peaks.iter_mut().enumerate() {
            let (last, step) = (self.second >> (2 * tier), second >> (2 * tier));
            // The coarser steps hold this peak already, and touching them misses the cache.
            if step == last && value <= self.latest {
                break;
            }
            for skipped in (last + 1..step).rev().take(STEPS) {
                // Between two samples nothing is known to have changed. But across a
                // restart of the agent, a leak must not turn into a step.
                let passed = ((skipped + 1) << (2 * tier)) - self.second;
                let share = if gap > LONGEST_STEP { passed as f64 / gap as f64 } else { 0.0 };
                let (from, to) = (f64::from(self.latest), f64::from(value));
                ring[skipped as usize % STEPS] = (from + (to - from) * share) as u32;
            }
            let peak = &mut ring[step as usize % STEPS];
            *peak = if step == last { value.max(*peak) } else { value };
        }
        (self.second, self.latest) = (second, value);
    }

    pub fn latest(&self) -> A {
        amount(self.latest)
    }

    /// The highest value between so many seconds ago, within the last 40.
    pub fn recent_peak(&self, seconds_ago: std::ops::Range<usize>) -> A {
        amount(self.back(0, seconds_ago).max().unwrap_or(self.latest))
    }

    /// How far it is above the lowest point of the window.
    pub fn above_trough(&self, window: Window) -> A {
        let quarter = window.steps_per_quarter;
        let peak = self.back(window.tier, 0..quarter).max().unwrap_or(0);
        amount(peak.saturating_sub(self.back(window.tier, 0..4 * quarter + 1).min().unwrap_or(0)))
    }

    /// The highest value that it remembers from before the window.
    pub fn earlier_peak(&self, window: Window) -> A {
        let seconds = window.length().as_secs();
        let older =
            |tier| self.back(tier, seconds.div_ceil(step_seconds(tier)) as usize + 1..STEPS);
        amount((window.tier..TIERS).flat_map(older).max().unwrap_or(0))
    }

    pub fn rise(&self, window: Window) -> Rise<A> {
        let Window { tier, steps_per_quarter: steps } = window;
        let quarter =
            |back: usize| self.back(tier, back * steps..(back + 1) * steps).max().unwrap_or(0);
        let (peak, third, second, before) = (quarter(0), quarter(1), quarter(2), quarter(4));
        // The newest step is still filling.
        let step = step_seconds(tier);
        let half = Duration::from_secs((2 * steps as u64 - 1) * step + self.second % step + 1);
        let (gain, grown) = (peak.saturating_sub(second), peak.saturating_sub(before));
        let is_going = gain > 0
            && peak.saturating_sub(third).min(third.saturating_sub(second)) >= gain.div_ceil(4)
            && peak.saturating_sub(self.latest) <= grown - grown.div_ceil(10);
        let per_second = f64::from(gain) * A::GRAIN as f64 / half.as_secs_f64();
        Rise { peak: amount(peak), grown: amount(grown), per_second, is_going }
    }

    fn back(&self, tier: usize, steps_ago: std::ops::Range<usize>) -> impl Iterator<Item = u32> {
        let newest = (self.second >> (2 * tier)) as usize % STEPS;
        steps_ago.map(move |ago| self.peaks[tier][(newest + STEPS - ago) % STEPS])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn series(start: u64, seconds: u64, step: usize, mib: impl Fn(u64) -> u64) -> Series {
        let mut series = Series::flat(Uptime::from_secs(start), Bytes::mib(mib(0)));
        for second in (0..=seconds).rev().step_by(step).collect::<Vec<_>>().into_iter().rev() {
            series.record(Uptime::from_secs(start + second), Bytes::mib(mib(second)));
        }
        series
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 64, ..crate::seeded() })]
        #[test]
        fn some_window_has_the_rate_and_the_whole_of_a_steady_rise(start in 0..1_000_000u64, seconds in 4..6000u64) {
            let series = series(start, seconds, 1, |second| 100 + 2 * second);
            let found = Window::all().map(|window| series.rise(window)).any(|rise| {
                rise.is_going
                    && rise.grown == Bytes::mib(2 * seconds)
                    && (rise.per_second / Bytes::mib(2).0 as f64 - 1.0).abs() < 0.13
            });
            prop_assert!(found);
        }

        #[test]
        fn a_step_is_never_going(start in 0..1_000_000u64, ago in 0..3000u64, every in 1..11usize) {
            let series = series(start, 3000, every, |second| if second + ago > 3000 { 900 } else { 100 });
            prop_assert!(Window::all().all(|window| !series.rise(window).is_going));
        }
    }
}
