//! How a series has moved over a window: how far, how fast, and whether that goes on.

use std::time::Duration;

use super::{
    series::{Series, amount, stored},
    window::{STEPS, TIERS, Window, step_seconds},
};
use crate::sample::units::{Amount, Bytes, PerSecond};

/// The tier whose steps are about four minutes.
const MINUTES: usize = 4;

/// Growth has stopped once it has reached no new peak for twice its longest earlier pause, and
/// for at least this long. A guess: the sources can be some 10 s late in reading a cgroup.
const SHORTEST_STOP: Duration = Duration::from_secs(15);

/// A peak is new only if it passes the last by this share of the level. A guess at how much a
/// large heap wavers at rest.
const WAVERING: f64 = 0.005;

/// After a pause, a peak is new only if it makes up this share of the growth that was missed. Noise
/// on a plateau does not, and nor does the tail of a warm-up. A guess.
const MADE_UP: f64 = 0.2;

/// The lows of a leak rise by at least this share as much as its peaks. They lag by a quarter of the
/// window, so for a steady one it is a half or more.
const FLOOR_RISES: f64 = 0.4;

/// Growth speeds up if each quarter of a window gains this many times as much as the one before,
/// and those factors agree within the second figure. Both are guesses.
const LEAST_SPEED_UP: f64 = 1.2;
const SPEED_UP_SPREAD: f64 = 1.5;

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

impl<A: Amount> Series<A> {
    /// How far it is above the lowest point of the window.
    pub fn above_trough(&self, window: Window) -> A {
        let (steps, quarter) = (self.unrolled(window.tier), window.steps_per_quarter);
        amount(steps.highest(0..quarter) - steps.lowest(0..4 * quarter + 1))
    }

    /// The highest value that it remembers from before the window.
    pub fn earlier_peak(&self, window: Window) -> A {
        let older = |tier| self.unrolled(tier).highest(window.steps_in(tier) + 1..STEPS);
        amount((window.tier..TIERS).map(older).max().unwrap_or(0))
    }

    pub fn rise(&self, window: Window) -> Rise<A> {
        let (steps, latest) = (self.unrolled(window.tier), stored(self.latest()));
        let quarter = |back| steps.highest(window.quarter(back));
        let (peak, third, second, before) = (quarter(0), quarter(1), quarter(2), quarter(4));
        // The newest step is still filling.
        let whole_steps = 2 * window.steps_per_quarter as u64 - 1;
        let half = whole_steps * step_seconds(window.tier) + self.seconds_in_newest(window.tier);
        let (gain, grown) = (peak.saturating_sub(second), peak.saturating_sub(before));
        let is_going = gain > 0
            && peak.saturating_sub(third).min(third.saturating_sub(second)) >= gain.div_ceil(4)
            && peak.saturating_sub(latest) <= grown - grown.div_ceil(10);
        let rate = PerSecond::new(amount::<A>(gain).as_f64() / half as f64);
        Rise { peak: amount(peak), grown: amount(grown), rate, is_going }
    }

    /// Whether the lows have risen with the peaks. A step and a later spike, hours apart, raise only
    /// the peaks of each quarter.
    pub fn has_rising_floor(&self, window: Window, rise: &Rise<A>) -> bool {
        let (steps, tier) = (self.unrolled(window.tier), window.tier);
        let floor = |back| amount::<A>(steps.lowest(window.quarter(back)));
        let in_a_quarter = A::new((rise.rate.0 * window.length().as_secs_f64() / 4.0) as u64);
        // In steps of hours, frequent spikes hide the lows, which a finer tier still shows.
        let finer = tier.saturating_sub(2).max(MINUTES).min(tier);
        let low = || amount::<A>(self.unrolled(finer).lowest(0..window.steps_in(finer) / 4));
        floor(0) - floor(1) >= in_a_quarter * FLOOR_RISES
            && low() - floor(4) >= rise.grown * FLOOR_RISES
    }

    /// If the growth over the window speeds up steadily: by what share of itself each second.
    pub fn acceleration(&self, window: Window) -> Option<f64> {
        let steps = self.unrolled(window.tier);
        // The newest step is still filling, so it is left out.
        let quarters = [0, 1, 2, 3, 4].map(|back| window.quarter(back));
        let quarters = quarters.map(|it| f64::from(steps.highest(it.start + 1..it.end + 1)));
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
        let between_rises = margin.as_f64() / rise.rate.0;
        let (mut pause, mut longest_pause) = (0, 0);
        // A tier that spans less time than it takes to rise by the margin can show no pause.
        let shows_pauses =
            |&tier: &usize| (step_seconds(tier) * STEPS as u64) as f64 >= between_rises;
        for tier in (0..=window.tier).filter(shows_pauses) {
            let (steps, step) = (self.unrolled(tier), step_seconds(tier));
            let Some((&first, later)) = steps.back(0..window.steps_in(tier)).split_first() else {
                continue;
            };
            let due_each_step = rise.rate.0 * MADE_UP * step as f64 / A::RESOLUTION as f64;
            // In steps, since the last new peak or else since the window began.
            let (mut peak, mut waited, mut has_risen) = (first, 0u64, false);
            for &value in later {
                let due = due_each_step * waited as f64;
                if value > peak.saturating_add(stored(margin).max(due as u32)) {
                    longest_pause = longest_pause.max(if has_risen { waited * step } else { 0 });
                    (peak, waited, has_risen) = (value, 0, true);
                } else {
                    waited += 1;
                }
            }
            pause = pause.max(waited.saturating_sub(1) * step);
        }
        let usual_pause = (longest_pause as f64).max(between_rises);
        pause as f64 >= (2.0 * usual_pause).max(SHORTEST_STOP.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sample::units::Uptime;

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
