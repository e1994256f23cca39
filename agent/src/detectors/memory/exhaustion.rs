//! `memory_exhaustion`: the headroom is running out.
//!
//! Stall signals read zero until the cliff, so this is a forecast.

use std::cmp::Reverse;

use super::{Pool, advice, forecast::Forecast};
use crate::{
    detectors::{Finding, Kind, Severity, blame::Blame, trend::Trend},
    history::{History, Horizon, Window},
    sample::units::Roughly,
};

/// Until reclaim has tested the warm cache, the headroom is a range. Growth must
/// have used this share even of its upper end.
const USED_OF_BEST_CASE: f64 = 0.12;

/// Growth by a smaller share of a pool is its everyday noise.
const LEAST_THREAT: f64 = 0.01;

pub fn detect(history: &History, _: &[Finding]) -> Option<Finding> {
    let findings = Pool::all(history).filter_map(|pool| examine(history, pool));
    findings.max_by_key(|finding| (finding.severity, finding.time_to_stall.map(Reverse)))
}

fn examine(history: &History, pool: Pool) -> Option<Finding> {
    let forecasts: Vec<_> =
        Window::all().filter_map(|window| Forecast::new(history, pool, window)).collect();
    // Too short a window misses part of the growth, and too long a one dilutes the rate.
    let fit = |forecast: &Forecast| {
        forecast.used_by(forecast.threat().max(forecast.grown() * 0.01)) * forecast.rate.0
    };
    let cause = forecasts
        .iter()
        .filter(|forecast| is_substantial(forecast))
        .max_by(|a, b| fit(a).total_cmp(&fit(b)));
    let judged =
        forecasts.iter().filter_map(|forecast| Some((judge(forecast, cause.is_some())?, forecast)));
    let (severity, timing) =
        judged.max_by(|a, b| a.0.cmp(&b.0).then(fit(a.1).total_cmp(&fit(b.1))))?;
    // Once a long window shows that the threat is real, a short one may time it. But
    // next to the cliff, a short one is all noise as to who is to blame.
    let cause =
        cause.filter(|_| severity > Severity::Info && !is_substantial(timing)).unwrap_or(timing);
    Some(describe(history, severity, cause, timing))
}

fn is_substantial(forecast: &Forecast) -> bool {
    let (threat, pool) = (forecast.threat(), forecast.pool);
    threat.share_of(threat + pool.best_case) >= USED_OF_BEST_CASE
        && threat >= pool.capacity * LEAST_THREAT
        // If a sudden step took most, those who creep along beside it are not the cause.
        && threat >= forecast.net * 0.3
}

fn judge(forecast: &Forecast, is_real: bool) -> Option<Severity> {
    let used_by = |growth| if is_real { forecast.used_by(growth) } else { 0.0 };
    let trend = Trend {
        window: forecast.window,
        used_by_all: forecast.used_by(forecast.grown()),
        used_by_threats: used_by(forecast.threat()),
        used_credibly: used_by(forecast.credible_threat()),
        left: forecast.headroom.share_of(forecast.pool.capacity),
        time_to_stall: forecast.time_to_stall,
    };
    trend.severity()
}

fn describe(
    history: &History,
    severity: Severity,
    forecast: &Forecast,
    timing: &Forecast,
) -> Finding {
    let (pool, rate, headroom) = (forecast.pool, forecast.rate, timing.headroom);
    let is_contained = forecast.threat() < forecast.grown() * 0.25 && severity == Severity::Info;
    let causes = forecast.growers.iter().map(|grower| {
        let amount = if is_contained { grower.grown } else { grower.threat };
        (&history.cgroups[grower.part], amount.0 as f64)
    });
    let blame = Blame::of(causes, forecast.unexplained.0 as f64);
    let culprit = forecast
        .growers
        .iter()
        .filter(|grower| Some(history.cgroups[grower.part].workload()) == blame.culprit.as_ref());
    let culprit = culprit.max_by_key(|grower| grower.grown);

    let (grown, rate) =
        culprit.map_or((forecast.grown(), rate), |grower| (grower.grown, grower.rate));
    let growth = format!(
        "{} has grown by {grown} and is still growing at {rate}",
        blame.subject("the node's memory use")
    );
    let time_to_stall = timing.time_to_stall.filter(|_| !is_contained);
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
    let is_starting = culprit.is_some_and(|grower| !history.cgroups[grower.part].established);
    let advice = match severity {
        Severity::Info if is_contained => {
            "The node is safe. If the growth is a leak, expect an OOM kill at the limit.".to_owned()
        }
        Severity::Info if is_starting => {
            "No action yet: it is still starting up, and may level off.".to_owned()
        }
        Severity::Info => {
            "No action yet. If it goes on, this becomes a warning in good time.".to_owned()
        }
        _ => advice::to_free_memory(history, &blame, culprit.map(|grower| grower.part)),
    };
    let harmed = pool.harmed(history, Horizon::Now);
    Finding {
        time_to_stall,
        ..blame.into_finding(Kind::MemoryExhaustion, severity, &harmed, summary, advice)
    }
}
