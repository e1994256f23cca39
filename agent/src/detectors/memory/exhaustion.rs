//! `memory_exhaustion`: the headroom is running out.
//!
//! Stall signals read zero until the cliff, so this is a forecast. It judges by the
//! share of the headroom that the growth has used, which means the same for a burst
//! and a leak of days, on a small node and a large one.

use std::time::Duration;

use super::{
    Pool, advice,
    forecast::{Forecast, NEARLY_GONE},
};
use crate::{
    detectors::{
        Finding, Kind, Severity,
        blame::{Blame, victims},
    },
    history::{History, Horizon, Window},
    units::Roughly,
};

/// Shares of the headroom. A step by a third must stay below the second, and a leak
/// must reach it with about half of its run still ahead.
const USED_FOR_INFO: f64 = 0.15;
const USED_FOR_WARNING: f64 = 0.44;

/// Until reclaim has tested the warm cache, the headroom is a range. Growth must
/// have used this share even of its upper end.
const USED_OF_BEST_CASE: f64 = 0.12;

/// This share of a pool is nearly nothing, whatever the growth began from.
const LAST_SCRAP: f64 = 0.02;

/// Growth by a smaller share of a pool is its everyday noise.
const LEAST_THREAT: f64 = 0.01;

const CRITICAL_WITHIN: Duration = Duration::from_secs(600);
const WARNING_WITHIN: Duration = Duration::from_secs(6 * 3600);

/// Growth that shows only in a shorter window is a burst. Nobody could act on a
/// ticket for it, so it counts only when the headroom is nearly gone.
const SHORTEST_TREND: Duration = Duration::from_secs(16);

pub fn detect(history: &History) -> Option<Finding> {
    let judged = Pool::all(history).flat_map(|pool| {
        let forecasts: Vec<_> =
            Window::all().filter_map(|window| Forecast::new(history, pool, window)).collect();
        // Once a long window shows that the threat is real, a short one may time it.
        let is_real = forecasts.iter().any(is_substantial);
        forecasts
            .into_iter()
            .filter_map(move |forecast| Some((judge(&forecast, is_real)?, forecast)))
    });
    // Too short a window misses part of the growth, and too long a one dilutes the rate.
    let fit = |forecast: &Forecast| {
        forecast.used_by(forecast.threat().max(forecast.grown() * 0.01)) * forecast.rate.0
    };
    let (severity, forecast) =
        judged.max_by(|a, b| a.0.cmp(&b.0).then(fit(&a.1).total_cmp(&fit(&b.1))))?;
    Some(describe(history, severity, &forecast))
}

fn is_substantial(forecast: &Forecast) -> bool {
    let (threat, pool) = (forecast.threat(), forecast.pool);
    threat.share_of(threat + pool.best_case) >= USED_OF_BEST_CASE
        && threat >= pool.capacity * LEAST_THREAT
        // If a sudden step took most, those who creep along beside it are not the cause.
        && threat >= forecast.net * 0.3
}

fn judge(forecast: &Forecast, is_real: bool) -> Option<Severity> {
    let Forecast { pool, window, headroom, .. } = *forecast;
    let used = forecast.used_by(forecast.threat());
    let within = |time| forecast.time_to_stall.is_some_and(|left| left <= time);
    let is_trend = window.length() >= SHORTEST_TREND;
    let nearly_gone = used >= 1.0 - NEARLY_GONE
        || (used >= USED_FOR_WARNING && headroom <= pool.capacity * LAST_SCRAP);

    if is_real && nearly_gone && within(CRITICAL_WITHIN) {
        Some(Severity::Critical)
    } else if is_real
        && is_trend
        && forecast.used_by(forecast.credible_threat()) >= USED_FOR_WARNING
        && within(WARNING_WITHIN)
    {
        Some(Severity::Warning)
    } else {
        (is_trend && forecast.used_by(forecast.grown()) >= USED_FOR_INFO).then_some(Severity::Info)
    }
}

fn describe(history: &History, severity: Severity, forecast: &Forecast) -> Finding {
    let Forecast { pool, rate, headroom, .. } = *forecast;
    let is_contained = forecast.threat() < forecast.grown() * 0.25 && severity == Severity::Info;
    let causes = forecast.growers.iter().map(|grower| {
        let amount = if is_contained { grower.grown } else { grower.threat };
        (&history.parts[grower.part], amount.0 as f64)
    });
    let blame = Blame::of(causes, forecast.unexplained.0 as f64);
    let culprit = forecast
        .growers
        .iter()
        .filter(|grower| Some(history.parts[grower.part].workload()) == blame.culprit.as_ref());
    let culprit = culprit.max_by_key(|grower| grower.grown);

    let (grown, rate) =
        culprit.map_or((forecast.grown(), rate), |grower| (grower.grown, grower.rate));
    let growth = format!("{} has grown by {grown} and is still growing at {rate}", blame.subject());
    let time_to_stall = forecast.time_to_stall.filter(|_| !is_contained);
    let summary = match time_to_stall {
        None => {
            format!("{growth}, but a limit will stop it before {} runs short.", pool.name(history))
        }
        Some(time) => {
            let range = match pool.best_case > headroom * 1.25 {
                true => format!(" (up to {} if its warm cache proves cold)", pool.best_case),
                false => String::new(),
            };
            format!(
                "{growth}; {} has {headroom} of headroom left{range} and stalls in about {}.",
                pool.name(history),
                Roughly(time)
            )
        }
    };
    let is_starting = culprit.is_some_and(|grower| !history.parts[grower.part].established);
    let advice = match severity {
        Severity::Info if is_contained => {
            "The node is safe. If the growth is a leak, expect an OOM kill at the limit.".to_owned()
        }
        Severity::Info if is_starting => {
            "No action yet: it is still starting up, and may level off.".to_owned()
        }
        _ => advice::to_free_memory(history, &blame, culprit.map(|grower| grower.part)),
    };
    Finding {
        kind: Kind::MemoryExhaustion,
        severity,
        time_to_stall,
        victims: victims(&pool.harmed(history, Horizon::Now), blame.culprit.as_ref()),
        culprit: blame.culprit,
        contributors: blame.contributors,
        summary,
        advice,
    }
}
