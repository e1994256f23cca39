//! A pool is running out, whatever it holds. Stall signals read zero until then, so this is a
//! forecast. Of those over all windows of time, it chooses the one to report.

use std::time::Duration;

use super::{
    blame::Blame,
    finding::{Facts, Finding, Severity},
    threat::{LEAST_THREAT, STALL_IS_NEAR, is_leak, is_substantial, judge},
    trend::describe,
};
use crate::{
    kinds::Kind,
    pools::{Forecast, Nature, Pool, peaks_that_fill, recent_growth},
    sample::units::Amount,
};

/// A guess at how much smaller than a leak another's growth must be, not to share the blame.
const FAR_SMALLER: f64 = 0.33;

/// In a pool that is too small, growth is a cause of its own from these shares of the capacity.
/// Set on production services, which drift by several percent in days.
const QUICK_GROWTH: f64 = 0.02;
const SLOW_GROWTH: f64 = 0.1;

/// A pool that is full is news only if somebody has taken this share of it. A guess.
const FILLED_BY: f64 = 0.1;

/// `longest` is the longest window to look at.
pub fn forecast<A: Amount>(pools: &[Pool<A>], longest: Duration) -> Vec<Finding> {
    pools.iter().filter_map(|pool| examine(pool, longest)).collect()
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

fn examine<A: Amount>(pool: &Pool<A>, longest: Duration) -> Option<Finding> {
    let mut forecasts = Forecast::all(pool, longest);
    // A workload that starts, or returns to an earlier peak, gets the benefit of the doubt.
    forecasts.retain(|it| it.if_overflow_helps.is_none() || is_leak(pool, it));
    if !forecasts.is_empty() && peaks_that_fill(pool).is_some_and(|it| it.is_proven) {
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
    let tells_cause = |cause: &Forecast<A>| match (is_main_leak(timing), is_main_leak(cause)) {
        (true, false) => true,
        (false, true) => false,
        _ => is_substantial(pool, timing),
    };
    let cause = cause.filter(|cause| severity > Severity::Info && !tells_cause(cause));
    let cause = cause.unwrap_or(timing);
    // Noise can decide that the last of the headroom is gone, but gives no pace worth telling.
    let timing = if timing.threat() < pool.capacity * LEAST_THREAT { cause } else { timing };
    describe(pool, severity, cause, timing, &forecasts)
}

/// A pool that its ordinary peaks fill has so little headroom that any drift uses it up.
fn stands_out<A: Amount>(pool: &Pool<A>, forecast: &Forecast<A>) -> bool {
    let is_quick = forecast.window.length() <= STALL_IS_NEAR;
    forecast.unusual_threat() >= pool.capacity * if is_quick { QUICK_GROWTH } else { SLOW_GROWTH }
}
