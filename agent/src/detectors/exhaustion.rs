//! A pool is running out, whatever it holds. Stall signals read zero until then, so this is a
//! forecast.
//!
//! The measure is the share of the headroom that the growth has used. It means the same for a
//! burst and for a leak of days, on a small node and on a large one.

use std::{collections::BTreeSet, time::Duration};

use super::{
    blame::{Blame, set_aside_for},
    finding::{Facts, Finding, Growth, Severity, Trend},
    thrash,
};
use crate::{
    history::{Horizon, Purpose},
    kinds::{Kind, Resource},
    pools::{Forecast, Grower, NEARLY_GONE, Outcome, Pool, recent_growth},
    sample::units::{Amount, PerSecond},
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
const LEAST_THREAT: f64 = 0.01;

/// If the growers took less than this share of the pool's rise, a sudden step took the rest, and
/// those who creep along beside it are not the cause. A guess.
const LEAST_OF_RISE: f64 = 0.3;

/// Growth is contained if limits will make all but this share of it harmless. A guess.
const CONTAINED: f64 = 0.25;

/// The best case is worth telling when it is this many times the headroom.
pub const WIDE_RANGE: f64 = 1.25;

/// The documented meanings of the severities.
const CRITICAL_WITHIN: Duration = Duration::from_secs(600);
const WARNING_WITHIN: Duration = Duration::from_secs(6 * 3600);

/// Growth that shows only in a shorter window is a burst. Nobody could act on a ticket for it, so
/// it counts only when the headroom is nearly gone. A guess.
const SHORTEST: Duration = Duration::from_secs(16);

/// A pool that is full is news only if somebody has taken this share of it. A guess.
const FILLED_BY: f64 = 0.1;

pub fn forecast<A: Amount>(pools: &[Pool<A>]) -> Vec<Finding> {
    pools.iter().filter_map(examine).collect()
}

/// For a resource that the kernel simply refuses once it is gone. The growth stops then, and
/// with it the forecast, while the harm goes on.
pub fn exhausted<A: Amount>(pools: &[Pool<A>]) -> Vec<Finding> {
    let examine = |pool: &Pool<A>| {
        let growth = recent_growth(pool);
        let blame = Blame::of_growth(pool.history, &growth);
        let in_all: A = growth.iter().map(|it| it.in_all).sum();
        let facts = Facts::Exhausted {
            scope: pool.scope.clone(),
            capacity: pool.capacity.into(),
            headroom: pool.headroom().into(),
            took: blame.taken(&growth).into(),
        };
        let kind = Kind::exhaustion_of(pool.resource);
        (in_all > pool.capacity * FILLED_BY)
            .then(|| Finding::new(kind, Severity::Critical, blame, Vec::new(), facts))
    };
    pools.iter().filter(|pool| pool.is_short).filter_map(examine).collect()
}

fn examine<A: Amount>(pool: &Pool<A>) -> Option<Finding> {
    let mut forecasts = Forecast::all(pool);
    // A workload that starts, or returns to an earlier peak, gets the benefit of the doubt.
    forecasts.retain(|it| it.if_overflow_helps.is_none() || is_credible(it));
    // Too short a window misses part of the growth, and too long a one dilutes the rate. Growth
    // that limits contain counts for a little, so that its windows are ranked too.
    let fit = |it: &Forecast<A>| it.used_by(it.threat().max(it.grown() * 0.01)) * it.rate().0;
    let substantial = forecasts.iter().filter(|forecast| is_substantial(pool, forecast));
    let cause = substantial.max_by(|a, b| fit(a).total_cmp(&fit(b)));
    let judged = forecasts.iter().filter_map(|it| Some((judge(pool, it, cause.is_some())?, it)));
    let (severity, timing) =
        judged.max_by(|a, b| a.0.cmp(&b.0).then(fit(a.1).total_cmp(&fit(b.1))))?;
    // Once a long window shows that the threat is real, a short one may time it. But with
    // hardly any headroom left, a short one is all noise as to who is to blame.
    let cause = cause.filter(|_| severity > Severity::Info && !is_substantial(pool, timing));
    describe(pool, severity, cause.unwrap_or(timing), timing)
}

fn is_substantial<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let threat = forecast.threat();
    threat.share_of(threat + forecast.best_case) >= USED_OF_BEST_CASE
        && is_notable(pool, forecast, threat)
}

fn is_credible<A: Amount>(forecast: &Forecast<A>) -> bool {
    forecast.used_by(forecast.credible_threat()) >= USED_FOR_WARNING
}

fn is_notable<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>, growth: A) -> bool {
    growth >= pool.capacity * LEAST_THREAT && growth >= forecast.net * LEAST_OF_RISE
}

/// `is_real` says that some window shows a substantial threat.
fn judge<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>, is_real: bool) -> Option<Severity> {
    let is_within = |time, left: Option<Duration>| is_real && left.is_some_and(|left| left <= time);
    // A page must be due whether or not the overflow helps.
    let at_latest =
        forecast.if_overflow_helps.map_or(forecast.time_to_stall, |it| it.time_to_stall);
    let used = forecast.used_by(forecast.threat());
    let is_credible = is_credible(forecast);
    // What others took and have stopped taking is no threat. But beside a credible one, what
    // they took in that time or just before counts towards how much of the headroom is gone.
    let risen = pool.used.above_trough(forecast.window.doubled());
    let lost = if is_credible { used.max(forecast.used_by(risen)) } else { used };
    // What is set aside ends at the size that was asked for, however fast it comes.
    let is_deliberate = purpose(forecast).is_some();
    let is_nearly_gone = (lost >= 1.0 - NEARLY_GONE && !is_deliberate)
        || (used >= USED_FOR_WARNING && forecast.headroom <= pool.capacity * LAST_SHARE);
    let grown = forecast.grown();
    if is_nearly_gone && is_within(CRITICAL_WITHIN, at_latest) {
        Some(Severity::Critical)
    } else if forecast.window.length() < SHORTEST {
        None
    } else if is_credible && is_within(WARNING_WITHIN, forecast.time_to_stall) {
        Some(Severity::Warning)
    } else {
        (forecast.used_by(grown) >= USED_FOR_INFO && is_notable(pool, forecast, grown))
            .then_some(Severity::Info)
    }
}

fn purpose<A: Amount>(forecast: &Forecast<A>) -> Option<Purpose> {
    set_aside_for(forecast.growers.iter().map(|grower| (grower.set_aside, grower.grown)))
}

fn describe<A: Amount>(
    pool: &Pool<A>,
    severity: Severity,
    cause: &Forecast<A>,
    timing: &Forecast<A>,
) -> Option<Finding> {
    let is_contained = severity == Severity::Info && cause.threat() < cause.grown() * CONTAINED;
    let largest = cause.growers.iter().max_by_key(|grower| grower.grown)?;
    let limit = largest.limit.filter(|_| is_contained && largest.is_stopped);
    // A shared limit makes nobody safe. It is a pool, and has its own finding.
    if limit.is_some_and(|limit| pool.history.cgroups[limit.on].is_shared()) {
        return None;
    }
    let amounts = cause.growers.iter().map(|grower| {
        (grower.cgroup, if is_contained { grower.grown } else { grower.threat }.as_f64())
    });
    let blame = Blame::of(pool.history, amounts, 0.0);
    let growth = |counts: &dyn Fn(&Grower<A>) -> bool| {
        let growers = || cause.growers.iter().filter(|grower| counts(grower));
        let (amount, unit) = PerSecond::<A>::new(growers().map(|it| it.rate.0).sum()).readable();
        Growth {
            grown: growers().map(|it| it.grown).sum::<A>().into(),
            rate: (amount.into(), unit),
        }
    };
    let arrivals = || cause.growers.iter().filter(|grower| grower.is_arrival);
    let is_mostly_arrivals = arrivals().map(|it| it.grown).sum::<A>() > cause.grown() * 0.5;
    // The overflow is expected to help if it is known to be quick, or does so already.
    let (headroom, time_to_stall, otherwise) = match timing.if_overflow_helps {
        Some(it) if (it.has_begun || pool.overflow.is_quick) && it.time_to_stall.is_some() => {
            (it.headroom, it.time_to_stall, timing.time_to_stall)
        }
        other => (timing.headroom, timing.time_to_stall, other.and_then(|it| it.time_to_stall)),
    };
    let best_case = headroom + (timing.best_case - timing.headroom);
    let is_open = |it: Outcome<A>| !it.has_begun && it.headroom > timing.headroom * WIDE_RANGE;
    let trend = Trend {
        scope: pool.scope.clone(),
        total: growth(&|_| true),
        culprit: blame
            .majority()
            .map(|it| growth(&|grower| *grower.cgroup.workload() == it.workload)),
        arrivals: is_mostly_arrivals
            .then(|| arrivals().map(|it| it.cgroup.workload()).collect::<BTreeSet<_>>().len()),
        set_aside: purpose(cause),
        is_only_throttled: limit.is_some_and(|limit| limit.is_throttle),
        headroom: headroom.into(),
        best_case: (best_case > headroom * WIDE_RANGE).then(|| best_case.into()),
        time_to_stall: time_to_stall.filter(|_| !is_contained),
        otherwise: otherwise.filter(|_| timing.if_overflow_helps.is_some_and(is_open)),
    };
    let stalled = || thrash::victims(pool, Horizon::Now);
    let victims = (pool.resource == Resource::Memory).then(stalled).unwrap_or_default();
    let kind = Kind::exhaustion_of(pool.resource);
    Some(Finding::new(kind, severity, blame, victims, Facts::Trend(trend)))
}
