//! Makes a finding of the forecasts that the exhaustion detector has chosen: who is to blame, and
//! the figures to tell.

use std::{collections::BTreeSet, time::Duration};

use super::{
    blame::Blame,
    finding::{Facts, Finding, Growth, Hold, Severity, Trend},
    thrash,
    threat::{LEAST_THREAT, is_leak, purpose},
};
use crate::{
    history::Horizon,
    kinds::{Kind, Resource},
    pools::{Forecast, Grower, LONG_WINDOW, LONG_WINDOW_PERIOD, Nature, Outcome, Pool},
    sample::units::{Amount, PerSecond},
};

/// Growth is contained if limits will make all but this share of it harmless. A guess.
const CONTAINED: f64 = 0.25;

/// The best case is worth telling when it is this many times the headroom. A guess.
pub const WIDE_RANGE: f64 = 1.25;

/// A finding asks to be held for this share of its window, and no longer than the second figure.
/// Set so that leaks on top of production services' real use give one warning each.
const HELD: (f64, Duration) = (0.125, Duration::from_secs(6 * 3600));

/// The cause is gone once this share of the pool's rise has been given back. A guess.
const GIVEN_BACK: f64 = 0.75;

/// `cause` tells who grows, and `timing` how long there is. They are among `all`.
pub fn describe<A: Amount>(
    pool: &Pool<A>,
    severity: Severity,
    cause: &Forecast<A>,
    timing: &Forecast<A>,
    all: &[Forecast<A>],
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
        // A leak may have begun before the window that gives its pace best.
        let leaked = |forecast: &Forecast<A>| {
            let leaks =
                forecast.growers.iter().filter(|it| counts(it) && it.nature == Nature::Credible);
            leaks.map(|it| it.grown).sum::<A>()
        };
        Growth {
            grown: all.iter().map(leaked).fold(growers().map(|it| it.grown).sum(), A::max).into(),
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
    let (peak, until_peak) = match timing.until_peak_soon.filter(|_| severity == Severity::Critical)
    {
        Some(time) => (timing.peaks.soon, Some(time)),
        None => (timing.peaks.daily, timing.until_daily_peak),
    };
    let is_peak_notable = timing.headroom > (timing.headroom - peak) * WIDE_RANGE
        && peak >= pool.capacity * LEAST_THREAT;
    let tells_peak =
        (is_peak_notable && timing.if_overflow_helps.is_none()) || time_to_stall.is_none();
    let trend = Trend {
        peak: until_peak.filter(|_| tells_peak && !is_contained).map(|time| (peak.into(), time)),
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
    let is_seldom_seen = severity == Severity::Info && timing.window.length() > LONG_WINDOW;
    let next_look = if is_seldom_seen { LONG_WINDOW_PERIOD } else { Duration::ZERO };
    let finding = Finding::new(kind, severity, blame, victims, Facts::Trend(trend));
    Some(Finding { hold, next_look, is_local: !pool.is_vital(), ..finding })
}
