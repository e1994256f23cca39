//! A pool is simply too small: its ordinary peaks fill it, and nobody leaks.
//!
//! The thresholds were set on ten days of production services and a day of batch jobs, on nodes
//! that they overflow 2% of the time and on nodes that they fill to 90%.

use std::time::Duration;

use super::{
    blame::Blame,
    finding::{Facts, Finding, Hold, Severity},
};
use crate::{
    kinds::Kind,
    pools::{FULL, Filled, Pool, peaks_that_fill},
    sample::units::Amount,
};

/// A page is due when the headroom is down to this share of a peak that may come soon. Most peaks
/// are far lower than the highest.
const PAGE_AT: f64 = 0.15;

/// How long the page and the warning outlast their findings.
const PAGE_HOLD: Duration = Duration::from_secs(3600);
const WARNING_HOLD: Duration = Duration::from_secs(12 * 3600);

/// `found` has the forecasts.
pub fn detect<A: Amount>(pools: &[Pool<A>], found: &[Finding]) -> Vec<Finding> {
    let leaks = |pool: &Pool<A>| {
        found.iter().any(|it| {
            it.severity > Severity::Info
                && it.kind == Kind::exhaustion_of(pool.resource)
                && matches!(&it.facts, Facts::Trend(trend) if trend.scope == pool.scope && !trend.is_ordinary)
        })
    };
    pools.iter().filter(|pool| !leaks(pool)).filter_map(examine).collect()
}

fn examine<A: Amount>(pool: &Pool<A>) -> Option<Finding> {
    let (Filled { peaks, is_proven }, headroom) = (peaks_that_fill(pool)?, pool.headroom());
    let by_chance = if is_proven { peaks.soon * PAGE_AT } else { A::default() };
    let is_near = headroom <= peaks.as_yesterday.max(by_chance);
    let severity = if is_near { Severity::Critical } else { Severity::Warning };
    let facts = Facts::Undersized {
        scope: pool.scope.clone(),
        capacity: pool.capacity.into(),
        headroom: headroom.into(),
        peak: peaks.height.into(),
        is_proven,
    };
    let hold = Hold {
        time: if is_near { PAGE_HOLD } else { WARNING_HOLD },
        most_headroom: (headroom + peaks.height + pool.capacity * (2.0 * FULL)).base_units(),
    };
    let finding = Finding::new(
        Kind::exhaustion_of(pool.resource),
        severity,
        Blame::default(),
        Vec::new(),
        facts,
    );
    Some(Finding { hold, is_local: !pool.is_vital(), ..finding })
}
