//! Whether a pool's ordinary peaks fill it.
//!
//! The thresholds were set on ten days of production services and a day of batch jobs, on nodes
//! that they overflow 2% of the time and on nodes that they fill to 90%.

use std::time::Duration;

use super::{
    peaks::{Leaks, Peaks, Profile},
    pool::Pool,
};
use crate::{history::STEPS, sample::units::Amount};

/// A peak that left less than this share of the pool's capacity has filled it.
pub const FULL: f64 = 0.03;

/// Use that moves by a smaller share of the capacity is level, however high it is.
const LEAST_PEAK: f64 = 0.01;

/// Finer steps of the history show the bursts of one piece of work, and not what recurs.
const SHORTEST_STEP: Duration = Duration::from_secs(64);

/// The share of a pool's untested part that is taken to have been spare at an earlier peak. A guess,
/// checked on the simulator's healthy days.
const OF_UNTESTED: f64 = 0.5;

pub struct Filled<A> {
    pub peaks: Peaks<A>,
    /// They have filled it more than once. If not, they have fitted so far, and the level from which
    /// they rise has grown since.
    pub is_proven: bool,
}

/// `None` unless they would fill it now.
pub fn peaks_that_fill<A: Amount>(pool: &Pool<A>) -> Option<Filled<A>> {
    let (used, interval) = (pool.used, pool.history.interval);
    let headroom = pool.headroom() + pool.untested * OF_UNTESTED;
    let full = used.latest() + headroom - pool.capacity * FULL;
    // No peak is higher than all that the use has moved, which spares most pools the rest.
    if used.highest() - used.lowest() + pool.capacity * FULL < headroom {
        return None;
    }
    let least_height = (pool.capacity * LEAST_PEAK).as_f64();
    let (mut times_filled, mut times_unfit) = (0, 0);
    for profile in Profile::all(used, &[], interval).filter(|it| it.tier.step() >= SHORTEST_STEP) {
        let mut peaks = profile.peaks(STEPS / 4);
        peaks.retain(|it| it.height >= least_height);
        times_filled =
            peaks.iter().filter(|it| it.level >= full.as_f64()).count().max(times_filled);
        times_unfit =
            peaks.iter().filter(|it| it.height > headroom.as_f64()).count().max(times_unfit);
    }
    let peaks = (times_filled.max(times_unfit) >= 2)
        .then(|| Peaks::of(used, &Leaks::default(), pool.capacity, interval))?;
    // If workloads have left since, their level is gone, and the same peaks fit.
    let is_proven = times_filled >= 2 && used.latest() + peaks.daily >= full;
    (is_proven || (times_unfit >= 2 && peaks.recurring > headroom))
        .then_some(Filled { peaks, is_proven })
}
