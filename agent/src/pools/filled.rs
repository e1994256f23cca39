//! Whether a pool's ordinary peaks fill it.
//!
//! The thresholds were set on ten days of production services and a day of batch jobs, on nodes
//! that they overflow 2% of the time and on nodes that they fill to 90%.

use std::time::Duration;

use super::{
    peaks::{Peaks, Profile},
    pool::Pool,
};
use crate::{history::STEPS, sample::units::Amount};

/// A peak that left less than this share of the pool's capacity has filled it.
pub const FULL: f64 = 0.03;

/// Use that moves by a smaller share of the capacity is level, however high it is.
const LEAST_PEAK: f64 = 0.01;

/// Finer steps of the history show the bursts of one piece of work, and not what recurs.
const SHORTEST_STEP: Duration = Duration::from_secs(64);

/// With more than this share of its capacity to spare, a pool is not examined, to save work.
const MOST_SPARE: f64 = 0.9;

/// While much of a pool is untested, it may be far from full. A peak must be this share of that
/// part to count. A guess.
const OF_UNTESTED: f64 = 0.12;

/// `None` unless they have filled it more than once, and would do so again.
pub fn peaks_that_fill<A: Amount>(pool: &Pool<A>) -> Option<Peaks<A>> {
    let (used, headroom, interval) = (pool.used, pool.headroom(), pool.history.interval);
    let full = used.latest() + headroom - pool.capacity * FULL;
    if used.highest() < full || headroom > pool.capacity * MOST_SPARE {
        return None;
    }
    let least_height = (pool.capacity * LEAST_PEAK).max(pool.untested * OF_UNTESTED).as_f64();
    let has_filled_twice = |profile: Profile| {
        let peaks = profile.peaks(STEPS / 4).into_iter();
        peaks.filter(|it| it.level >= full.as_f64() && it.height >= least_height).count() >= 2
    };
    let mut profiles =
        Profile::all(used, &[], interval).filter(|it| it.tier.step() >= SHORTEST_STEP);
    // If workloads have left since, their level is gone, and the same peaks fit.
    let peaks =
        profiles.any(has_filled_twice).then(|| Peaks::of(used, &[], pool.capacity, interval));
    peaks.filter(|peaks| used.latest() + peaks.daily >= full)
}
