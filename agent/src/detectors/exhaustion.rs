//! A pool is running out, whatever it holds. Stall signals read zero until then, so this is a
//! forecast.
//!
//! The measure is the share of the headroom that the growth has used. It means the same for a
//! burst and for a leak of days, on a small node and on a large one.

use std::{collections::BTreeSet, time::Duration};

use super::{
    blame::{Blame, set_aside_for},
    finding::{Facts, Finding, Growth, Hold, Severity, Trend},
    thrash,
};
use crate::{
    history::{Horizon, Purpose},
    kinds::{Kind, Resource},
    pools::{
        Forecast, Grower, NEARLY_GONE, Nature, Outcome, Pool, SLOW, peaks_that_fill, recent_growth,
    },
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

/// Over hours, production services drift by this share of a node's memory.
const LEAST_SLOW_LEAK: f64 = 0.03;

/// A guess at how much smaller than a leak another's growth must be, not to share the blame.
const FAR_SMALLER: f64 = 0.33;

/// In a pool that is too small, growth is a cause of its own from these shares of the capacity.
/// Set on production services, which drift by several percent in days.
const QUICK_GROWTH: f64 = 0.02;
const SLOW_GROWTH: f64 = 0.1;

/// If the growers took less than this share of the pool's rise, a sudden step took the rest, and
/// those who creep along beside it are not the cause. A guess.
const LEAST_OF_RISE: f64 = 0.3;

/// Growth is contained if limits will make all but this share of it harmless. A guess.
const CONTAINED: f64 = 0.25;

/// The best case is worth telling when it is this many times the headroom. A guess.
pub const WIDE_RANGE: f64 = 1.25;

/// The documented time within which a stall deserves a page, and the node condition.
pub const STALL_IS_NEAR: Duration = Duration::from_secs(600);

/// A finding asks to be held for this share of its window, and no longer than the second figure.
/// Set so that leaks on top of production services' real use give one warning each.
const HELD: (f64, Duration) = (0.125, Duration::from_secs(6 * 3600));

/// The cause is gone once this share of the pool's rise has been given back. A guess.
const GIVEN_BACK: f64 = 0.75;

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
        (in_all > pool.capacity * FILLED_BY).then(|| Finding {
            is_local: !pool.is_vital(),
            ..Finding::new(kind, Severity::Critical, blame, Vec::new(), facts)
        })
    };
    pools.iter().filter(|pool| pool.is_short).filter_map(examine).collect()
}

fn examine<A: Amount>(pool: &Pool<A>) -> Option<Finding> {
    let mut forecasts = Forecast::all(pool);
    // A workload that starts, or returns to an earlier peak, gets the benefit of the doubt.
    forecasts.retain(|it| it.if_overflow_helps.is_none() || is_leak(pool, it));
    if !forecasts.is_empty() && peaks_that_fill(pool).is_some() {
        forecasts.retain(|it| stands_out(pool, it));
    }
    // Too short a window misses part of the growth, and too long a one dilutes the rate. Growth
    // that limits contain counts for a hundredth, so that its windows are ranked too.
    let fit = |it: &Forecast<A>| it.used_by(it.threat().max(it.grown() * 0.01)) * it.rate().0;
    // Beside a far larger leak, a rise that looks like one is taken for somebody's peak.
    let leaked = |it: &Forecast<A>| is_leak(pool, it).then(|| it.threat_of(Nature::Credible));
    let least = forecasts.iter().filter_map(leaked).max().unwrap_or_default() * FAR_SMALLER;
    let is_main_leak = |it: &Forecast<A>| leaked(it) >= Some(least);
    let better = |a: &Forecast<A>, b: &Forecast<A>| {
        is_main_leak(a).cmp(&is_main_leak(b)).then(fit(a).total_cmp(&fit(b)))
    };
    let substantial = forecasts.iter().filter(|forecast| is_substantial(pool, forecast));
    let cause = substantial.max_by(|a, b| better(a, b));
    let judged = forecasts.iter().filter_map(|it| Some((judge(pool, it, cause.is_some())?, it)));
    let (severity, timing) = judged.max_by(|a, b| a.0.cmp(&b.0).then(better(a.1, b.1)))?;
    // Once a long window shows that the threat is real, a short one may time it. But with
    // hardly any headroom left, a short one is all noise as to who is to blame. And a leak stays
    // the cause when somebody's peak ends it.
    let tells_cause = |cause: &Forecast<A>| {
        is_substantial(pool, timing) && (is_main_leak(timing) || !is_main_leak(cause))
    };
    let cause = cause.filter(|cause| severity > Severity::Info && !tells_cause(cause));
    describe(pool, severity, cause.unwrap_or(timing), timing)
}

/// A pool that its ordinary peaks fill has so little headroom that any drift uses it up.
fn stands_out<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let is_quick = forecast.window.length() <= STALL_IS_NEAR;
    forecast.unusual_threat() >= pool.capacity * if is_quick { QUICK_GROWTH } else { SLOW_GROWTH }
}

fn is_substantial<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let threat = forecast.threat();
    threat.share_of(threat + forecast.best_case) >= USED_OF_BEST_CASE
        && is_notable(pool, forecast, threat)
}

/// Whether credible growth has used enough of what it can have.
fn is_leak<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let grown = forecast.threat_of(Nature::Credible);
    let mut left = forecast.headroom - forecast.peaks.daily;
    // For growth that speeds up, what is left is worth only the time that it will last.
    if let Some(time) = forecast.time_to_stall.filter(|_| forecast.acceleration.is_some()) {
        left = left.min(A::new((forecast.rate().0 * time.as_secs_f64()) as u64));
    }
    grown
        >= pool.capacity
            * if forecast.window.length() >= SLOW { LEAST_SLOW_LEAK } else { LEAST_THREAT }
        && forecast.used_by(grown) >= USED_FOR_INFO
        && grown.share_of(grown + left) >= USED_FOR_WARNING
}

fn is_notable<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>, growth: A) -> bool {
    growth >= pool.capacity * LEAST_THREAT && growth >= forecast.net * LEAST_OF_RISE
}

/// `is_real` says that some window shows a substantial threat.
fn judge<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>, is_real: bool) -> Option<Severity> {
    let (threat, is_leak) = (forecast.threat(), is_leak(pool, forecast));
    let unusual = forecast.unusual_threat();
    // What others took and have stopped taking is no threat. But beside a leak, what they took in
    // that time or just before counts towards how much of the headroom is gone.
    let lost = if is_leak {
        threat.max(pool.used.above_trough(forecast.window.doubled()))
    } else {
        unusual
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
            && time_until_unfit(forecast, forecast.peaks.soon).is_some_and(|it| it <= STALL_IS_NEAR)
    };
    let grown = forecast.grown();
    if is_real && (is_due || (is_leak && !is_deliberate && is_due_at_a_peak())) {
        Some(Severity::Critical)
    } else if forecast.window.length() < SHORTEST {
        None
    } else if is_real && is_leak && forecast.time_to_stall.is_some() {
        Some(Severity::Warning)
    } else {
        (forecast.used_by(grown) >= USED_FOR_INFO && is_notable(pool, forecast, grown))
            .then_some(Severity::Info)
    }
}

/// When a peak of that height will no longer fit.
fn time_until_unfit<A: Amount>(forecast: &Forecast<A>, peak: A) -> Option<Duration> {
    Some(forecast.time_to_stall?.mul_f64((forecast.headroom - peak).share_of(forecast.headroom)))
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
    let largest = cause.growers.iter().max_by_key(|grower| grower.grown)?;
    let is_contained = severity == Severity::Info
        && largest.is_stopped
        && cause.threat() < cause.grown() * CONTAINED;
    let limit = largest.limit.filter(|_| is_contained);
    // A shared limit makes nobody safe. It is a pool, and has its own finding.
    if limit.is_some_and(|limit| pool.history.cgroups[limit.on].is_shared()) {
        return None;
    }
    // An alarm never blames growth that is ordinary.
    let is_suspect = |it: &&Grower<A>| severity == Severity::Info || it.nature != Nature::Ordinary;
    let is_ordinary = severity > Severity::Info
        && !is_leak(pool, cause)
        && cause.unusual_threat() < cause.threat() * 0.5;
    let amounts = cause.growers.iter().filter(is_suspect).filter(|_| !is_ordinary).map(|grower| {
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
    let best_case = headroom + pool.untested;
    let is_open = |it: Outcome<A>| !it.has_begun && it.headroom > timing.headroom * WIDE_RANGE;
    let peak = if severity == Severity::Critical { timing.peaks.soon } else { timing.peaks.daily };
    let is_peak_notable = timing.headroom > (timing.headroom - peak) * WIDE_RANGE
        && peak >= pool.capacity * LEAST_THREAT;
    let trend = Trend {
        peak: time_until_unfit(timing, peak)
            .filter(|_| is_peak_notable && timing.if_overflow_helps.is_none())
            .map(|time| (peak.into(), time)),
        is_ordinary,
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
    let hold = Hold {
        time: cause.window.length().mul_f64(HELD.0).min(HELD.1),
        most_headroom: (pool.headroom() + cause.net * GIVEN_BACK).base_units(),
    };
    let finding = Finding::new(kind, severity, blame, victims, Facts::Trend(trend));
    Some(Finding { hold, is_local: !pool.is_vital(), ..finding })
}
