//! How serious one forecast is.
//!
//! The measure is the share of the headroom that the growth has used. It means the same for a
//! burst and for a leak of days, on a small node and on a large one.

use std::time::Duration;

use super::{blame::set_aside_for, finding::Severity};
use crate::{
    history::Purpose,
    pools::{Forecast, NEARLY_GONE, Nature, Pool, SLOW},
    sample::units::Amount,
};

/// Shares of the headroom. The first is a guess. The second lies between two bars of the lab: a
/// step by a third must stay below it, and a leak must reach it with half of its run ahead.
const USED_FOR_INFO: f64 = 0.15;
const USED_FOR_WARNING: f64 = 0.44;

/// Until the untested part of a pool has been tested, its headroom is a range. Growth must have
/// used this share even of the upper end. Set so that the lab's `cold-index` stays quiet.
const USED_OF_BEST_CASE: f64 = 0.12;

/// With this share of its capacity left a pool is all but gone, whatever the growth began from.
/// A guess.
const LAST_SHARE: f64 = 0.02;

/// Growth by a smaller share of a pool's capacity is its everyday noise. A guess.
pub const LEAST_THREAT: f64 = 0.01;

/// Over hours, production services drift by this share of a node's memory.
const LEAST_SLOW_LEAK: f64 = 0.03;

/// If the growers took less than this share of the pool's rise, a sudden step took the rest, and
/// those who creep along beside it are not the cause. A guess.
const LEAST_OF_RISE: f64 = 0.3;

/// The documented time within which a stall deserves a page, and the node condition.
pub const STALL_IS_NEAR: Duration = Duration::from_secs(600);

/// Growth that shows only in a shorter window is a burst. Nobody could act on a ticket for it, so
/// it counts only when the headroom is nearly gone. A guess.
const SHORTEST: Duration = Duration::from_secs(16);

/// `is_real` says that some window shows a substantial threat.
pub fn judge<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>, is_real: bool) -> Option<Severity> {
    let (threat, is_leak) = (forecast.threat(), is_leak(pool, forecast));
    let unusual = forecast.unusual_threat();
    // What others took and have stopped taking is no threat. But beside a leak, what they took in
    // that time or just before counts towards how much of the headroom is gone.
    let lost = if is_leak {
        threat.max(pool.used.above_trough(forecast.window.doubled()))
    } else {
        forecast.unbounded_threat()
    };
    // What is set aside ends at the size that was asked for, however fast it comes.
    let is_deliberate = purpose(forecast).is_some();
    let is_nearly_gone = (forecast.used_by(lost) >= 1.0 - NEARLY_GONE && !is_deliberate)
        || (forecast.used_by(threat) >= USED_FOR_WARNING
            && forecast.headroom <= pool.capacity * LAST_SHARE);
    // A page must be due whether or not the overflow helps.
    let at_latest =
        forecast.if_overflow_helps.map_or(forecast.time_to_stall, |it| it.time_to_stall);
    let is_due = is_nearly_gone && at_latest.is_some_and(|left| left <= STALL_IS_NEAR);
    let is_due_at_a_peak = || {
        let left = forecast.headroom - forecast.peaks.soon;
        forecast.if_overflow_helps.is_none()
            && unusual.share_of(unusual + left) >= 1.0 - NEARLY_GONE
            && forecast.until_peak_soon.is_some_and(|it| it <= STALL_IS_NEAR)
    };
    let grown = forecast.grown();
    if is_real && (is_due || (is_leak && !is_deliberate && is_due_at_a_peak())) {
        Some(Severity::Critical)
    } else if forecast.window.length() < SHORTEST {
        None
    } else if is_real && is_leak && forecast.until_daily_peak.is_some() {
        Some(Severity::Warning)
    } else {
        (forecast.used_by(grown) >= USED_FOR_INFO && is_notable(pool, forecast, grown))
            .then_some(Severity::Info)
    }
}

pub fn is_substantial<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let threat = forecast.threat();
    threat.share_of(threat + forecast.best_case) >= USED_OF_BEST_CASE
        && is_notable(pool, forecast, threat)
}

/// Whether credible growth has used enough of what it can have.
pub fn is_leak<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let grown = forecast.threat_of(Nature::Credible);
    let mut left = forecast.headroom - forecast.peaks.daily;
    // For growth that speeds up, what is left is worth only the time that it will last.
    if let Some(time) = forecast.time_to_stall.filter(|_| forecast.acceleration.is_some()) {
        left = left.min(A::new((forecast.rate().0 * time.as_secs_f64()) as u64));
    }
    let least = if forecast.window.length() >= SLOW { LEAST_SLOW_LEAK } else { LEAST_THREAT };
    grown >= pool.capacity * least
        && forecast.used_by(grown) >= USED_FOR_INFO
        && grown.share_of(grown + left) >= USED_FOR_WARNING
}

fn is_notable<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>, growth: A) -> bool {
    growth >= pool.capacity * LEAST_THREAT && growth >= forecast.net * LEAST_OF_RISE
}

pub fn purpose<A: Amount>(forecast: &Forecast<A>) -> Option<Purpose> {
    set_aside_for(forecast.growers.iter().map(|grower| (grower.set_aside, grower.grown)))
}
