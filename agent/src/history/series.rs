//! An amount over time, from seconds to days, in a fixed 1.3 KiB.
//!
//! Each tier keeps the peak of each of its last 40 steps, and its steps are four
//! times as long as those of the tier before. Peaks, because it is the top of a
//! garbage collector's sawtooth that exhausts a pool.

use std::{marker::PhantomData, time::Duration};

use crate::sample::units::{Amount, Bytes, PerSecond, Uptime};

const TIERS: usize = 8;
pub const STEPS: usize = 40;

/// The tiers whose steps are about four minutes, and about an hour.
const MINUTES: usize = 4;
const HOURLY: usize = 6;

/// Samples that are more seconds apart than this have a gap between them, as across a restart of
/// the agent. A guess: well above the longest delay of a tick in the lab's thrashing guests.
const LONGEST_STEP: u64 = 10;

/// Growth has stopped once it has reached no new peak for twice its longest earlier pause, and
/// for at least this long. A guess: the sources can be some 10 s late in reading a cgroup.
const SHORTEST_STOP: Duration = Duration::from_secs(15);

/// A peak is new only if it passes the last by this share of the level. A guess at how much a
/// large heap wavers at rest.
const WAVERING: f64 = 0.005;

/// The lows of a leak rise by at least this share as much as its peaks. They lag by a quarter of the
/// window, so for a steady one it is a half or more.
const FLOOR_RISES: f64 = 0.4;

/// Growth speeds up if each quarter of a window gains this many times as much as the one before,
/// and those factors agree within the second figure. Both are guesses.
const LEAST_SPEED_UP: f64 = 1.2;
const SPEED_UP_SPREAD: f64 = 1.5;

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

/// One of a series' resolutions.
#[derive(Clone, Copy, Debug)]
pub struct Tier(usize);

impl Tier {
    /// The finest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..TIERS).map(Self)
    }

    pub fn step(self) -> Duration {
        Duration::from_secs(step_seconds(self.0))
    }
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

    /// The next longer window, or the longest.
    pub fn doubled(self) -> Self {
        Self::all().find(|longer| longer.length() > self.length()).unwrap_or(self)
    }

    /// The next shorter window, or the shortest.
    pub fn halved(self) -> Self {
        Self::all().take_while(|shorter| shorter.length() < self.length()).last().unwrap_or(self)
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
    /// Over the second half of the window.
    pub rate: PerSecond<A>,
    /// The growth goes on: each of the last two quarters has at least a quarter of their joint
    /// gain, and the series has kept a tenth of what it grew. A single step fails this test.
    pub is_going: bool,
}

const fn step_seconds(tier: usize) -> u64 {
    1 << (2 * tier)
}

fn stored<A: Amount>(amount: A) -> u32 {
    (amount.base_units() / A::RESOLUTION).try_into().unwrap_or(u32::MAX)
}

fn amount<A: Amount>(stored: u32) -> A {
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

    /// A new series starts level, since what came before its first value is not known.
    pub fn record_or_start(series: &mut Option<Self>, at: Uptime, level: A) {
        series.get_or_insert_with(|| Self::flat(at, level)).record(at, level);
    }

    pub fn latest(&self) -> A {
        amount(self.latest)
    }

    /// The highest value between so many seconds ago, within the last 40.
    pub fn recent_peak(&self, seconds_ago: std::ops::Range<usize>) -> A {
        amount(self.back(0, seconds_ago).max().unwrap_or(self.latest))
    }

    /// The peak of each step, the newest first.
    pub fn steps(&self, tier: Tier) -> [A; STEPS] {
        let mut peaks = self.back(tier.0, 0..STEPS);
        std::array::from_fn(|_| amount(peaks.next().unwrap_or(0)))
    }

    /// The highest value that it remembers.
    pub fn highest(&self) -> A {
        amount(self.peaks[TIERS - 1].into_iter().max().unwrap_or(0))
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

    /// The level that it reached in half of the hours before the window, of the last two days.
    pub fn usual_before(&self, window: Window) -> A {
        let skipped = window.length().as_secs().div_ceil(step_seconds(HOURLY)) as usize + 1;
        let mut peaks: Vec<_> = self.back(HOURLY, skipped..STEPS).collect();
        peaks.sort_unstable();
        amount(peaks.get(peaks.len() / 2).copied().unwrap_or(0))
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
        let rate = PerSecond::new(amount::<A>(gain).as_f64() / half.as_secs_f64());
        Rise { peak: amount(peak), grown: amount(grown), rate, is_going }
    }

    /// Whether the lows have risen with the peaks. A step and a later spike, hours apart, raise only
    /// the peaks of each quarter.
    pub fn has_rising_floor(&self, window: Window, rise: &Rise<A>) -> bool {
        let Window { tier, steps_per_quarter: steps } = window;
        let floor = |back: usize| {
            amount::<A>(self.back(tier, back * steps..(back + 1) * steps).min().unwrap_or(0))
        };
        let in_a_quarter = A::new((rise.rate.0 * window.length().as_secs_f64() / 4.0) as u64);
        // In steps of hours, frequent spikes hide the lows, which a finer tier still shows.
        let finer = tier.saturating_sub(2).max(MINUTES).min(tier);
        let steps_back = STEPS.min(steps << (2 * (tier - finer)));
        let low = amount::<A>(self.back(finer, 0..steps_back).min().unwrap_or(0));
        floor(0) - floor(1) >= in_a_quarter * FLOOR_RISES
            && low - floor(4) >= rise.grown * FLOOR_RISES
    }

    /// If the growth over the window speeds up steadily: by what share of itself each second.
    pub fn acceleration(&self, window: Window) -> Option<f64> {
        let Window { tier, steps_per_quarter: steps } = window;
        // The newest step is still filling, so it is left out.
        let quarters = [0, 1, 2, 3, 4].map(|back| {
            f64::from(
                self.back(tier, back * steps + 1..STEPS.min((back + 1) * steps + 1))
                    .max()
                    .unwrap_or(0),
            )
        });
        let gains = [0, 1, 2, 3].map(|back| quarters[back] - quarters[back + 1]);
        let factors = [0, 1, 2].map(|back| gains[back] / gains[back + 1]);
        let (least, most) =
            (factors.into_iter().fold(f64::MAX, f64::min), factors.into_iter().fold(0.0, f64::max));
        let is_steady =
            gains[3] > 0.0 && least >= LEAST_SPEED_UP && most <= least * SPEED_UP_SPREAD;
        is_steady.then(|| libm::log(least) / (window.length().as_secs_f64() / 4.0))
    }

    /// How much of its growth over the window it still holds.
    pub fn kept(&self, window: Window) -> A {
        let rise = self.rise(window);
        rise.grown - (rise.peak - self.latest())
    }

    /// Whether the rise over `window` has ended too lately for its quarters to show it. A leak
    /// that comes in steps or under a garbage collector pauses too, but always about as long.
    pub fn has_stopped(&self, window: Window, rise: &Rise<A>) -> bool {
        let margin = A::NOISE.max(rise.peak * WAVERING);
        let (mut pause, mut longest_pause) = (0, 0);
        for tier in 0..=window.tier {
            let step = step_seconds(tier);
            let steps = ((window.length().as_secs() / step) as usize).min(STEPS);
            let mut values = (0..steps).zip(self.back(tier, 0..steps)).rev();
            let Some((oldest, mut peak)) = values.next() else { continue };
            let mut last_rise = None;
            for (ago, value) in values {
                if value > peak.saturating_add(stored(margin)) {
                    let before = last_rise.replace(ago).map_or(0, |earlier| earlier - ago - 1);
                    (peak, longest_pause) = (value, longest_pause.max(before as u64 * step));
                }
            }
            pause = pause.max(last_rise.unwrap_or(oldest).saturating_sub(1) as u64 * step);
        }
        let usual_pause = (longest_pause as f64).max(margin.as_f64() / rise.rate.0);
        pause as f64 >= (2.0 * usual_pause).max(SHORTEST_STOP.as_secs_f64())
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

    fn back(
        &self,
        tier: usize,
        steps_ago: std::ops::Range<usize>,
    ) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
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
                    && (rise.rate.0 / Bytes::mib(2).0 as f64 - 1.0).abs() < 0.13
            });
            prop_assert!(found);
        }

        #[test]
        fn a_step_is_never_going(start in 0..1_000_000u64, ago in 0..3000u64, every in 1..11usize) {
            let series = series(start, 3000, every, |second| if second + ago > 3000 { 900 } else { 100 });
            prop_assert!(Window::all().all(|window| !series.rise(window).is_going));
        }

        #[test]
        fn a_leak_in_steps_has_stopped_only_after_an_unusual_pause(start in 0..1_000_000u64, period in 1..120u64, phase in 0..120u64) {
            let (end, level) = (6000 + phase, |second: u64| 100 + second / period * period * 5);
            let is_growing = |seconds| {
                let series = series(start, seconds, 1, |second| level(second.min(end)));
                Window::all().filter(|window| window.length().as_secs() > 8 * period).any(|window| {
                    let rise = series.rise(window);
                    rise.is_going && !series.has_stopped(window, &rise)
                })
            };
            prop_assert!(is_growing(end));
            prop_assert!(!is_growing(end + 120 + 3 * period));
        }
    }
}
