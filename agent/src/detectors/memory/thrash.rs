//! `memory_thrash`: workloads stall because their working sets are evicted or
//! swapped, and read back in.

use std::{sync::Arc, time::Duration};

use super::{Pool, advice, pool::is_at_own_limit};
use crate::{
    detectors::{Finding, Kind, Severity, blame::Blame},
    history::{History, Horizon, Part, Window},
    sample::{Counter, Workload},
    units::Bytes,
};

/// A workload that is stalled for this share of its time is badly harmed.
const BADLY: f64 = 0.3;

/// A wait for a CPU counts for less, since only some of it is the thrash's doing.
const RUN_DELAY_WEIGHT: f64 = 1.0 / 3.0;

/// A full stall brings the lasting share to this in 4 s.
const FOR_SECONDS: f64 = 0.2;

/// One stalled workload has its own trouble. Two show that it spreads.
const SPREADING: usize = 2;
const MANY: usize = 3;

/// With more of a pool to spare than this, stalls must last to count as thrash.
const NOTHING_SPARE: f64 = 0.05;

/// In thrash, a good part of what is reclaimed comes straight back.
const COMING_BACK: f64 = 0.3;

/// The blame goes to the latest growth that took this share of the pool.
const TOOK_MUCH: f64 = 0.1;
const TOOK_SOME: f64 = 0.02;

/// Some growth within this time counts before much growth long ago.
const RECENT: Duration = Duration::from_secs(1200);

pub fn detect(history: &History, _: &[Finding]) -> Option<Finding> {
    Pool::all(history)
        .filter_map(|pool| examine(history, pool))
        .max_by_key(|finding| finding.severity)
}

fn examine(history: &History, pool: Pool) -> Option<Finding> {
    let harmed = pool.harmed(history, Horizon::Now);
    if harmed.len() < SPREADING {
        return None;
    }
    let parts = || history.subtree(pool.top).map(|(_, part)| part);
    let paging_in = coming_back(history, pool, Horizon::Now)?;

    let lasting = pool.harmed(history, Horizon::Lasting);
    let at_the_cliff = pool.spare <= pool.capacity * NOTHING_SPARE;
    let daemons = || parts().filter(|part| part.daemon().is_some());
    // Reclaim and zram burn CPU, so a daemon loses time on the run queue as well.
    let hits_a_daemon = |harmed: &[(Arc<Workload>, f64)], horizon| {
        daemons().any(|daemon| {
            let delayed = daemon.rate(Counter::RunDelay, horizon);
            let stalled = harmed.iter().find(|(workload, _)| workload == daemon.workload());
            stalled.is_some_and(|(_, stalled)| stalled + delayed * RUN_DELAY_WEIGHT >= BADLY)
        })
    };
    let is_grave = |harmed: &[(Arc<Workload>, f64)], horizon| {
        harmed.iter().filter(|(_, stalled)| *stalled >= BADLY).count() >= MANY
            || hits_a_daemon(harmed, horizon)
    };
    let has_lasted =
        lasting.len() >= SPREADING && (at_the_cliff || is_grave(&lasting, Horizon::Lasting));
    let severity = if (at_the_cliff && hits_a_daemon(&harmed, Horizon::Now))
        || (is_grave(&harmed, Horizon::Now) && has_lasted)
    {
        Severity::Critical
    } else if lasting.iter().filter(|(_, stalled)| *stalled >= FOR_SECONDS).count() >= SPREADING {
        Severity::Warning
    } else {
        return None;
    };

    let (blame, took) = who_took_it(history, pool);
    let culprit = history
        .subtree(pool.top)
        .filter(|(_, part)| Some(part.workload()) == blame.culprit.as_ref());
    let culprit = culprit.max_by_key(|(_, part)| part.own.held()).map(|(index, _)| index);
    let cause = match took {
        Some(took) => format!("after {} took {took}", blame.subject("something")),
        None => "although none of them has grown lately".to_owned(),
    };
    let summary = format!(
        "{} workloads are stalled, reading {}/s of evicted memory back in, because {} is out of memory {cause}.",
        harmed.len(),
        Bytes(paging_in as u64),
        pool.name(history),
    );
    let advice = advice::to_free_memory(history, &blame, culprit);
    Some(blame.into_finding(Kind::MemoryThrash, severity, &harmed, summary, advice))
}

/// Bytes a second that the pool's shortage makes workloads read back in, if that is
/// a good part of what is reclaimed. Busy readers also wait in reclaim, but what they
/// evict stays away.
fn coming_back(history: &History, pool: Pool, horizon: Horizon) -> Option<f64> {
    let (mut shared, mut at_own_limit) = (0.0, 0.0);
    for (index, part) in history.subtree(pool.top).filter(|(_, part)| !part.is_idle()) {
        *if is_at_own_limit(history, index) { &mut at_own_limit } else { &mut shared } +=
            part.paging_in(horizon);
    }
    if !pool.is_node() {
        return Some(shared);
    }
    let (paging_in, reclaim) = (
        f64::max(shared, history.paging_in.over(horizon) - at_own_limit),
        history.reclaim.over(horizon),
    );
    (reclaim > 0.0 && paging_in >= reclaim * COMING_BACK).then_some(paging_in)
}

/// Whether thrash is, or just was, what makes disks slow and waits long.
pub fn explains_stalls(history: &History, found: &[Finding]) -> bool {
    let was_thrashing = |pool: Pool| {
        let harmed = Pool { is_short: pool.is_short || pool.is_node(), ..pool }
            .harmed(history, Horizon::Lasting);
        harmed.len() >= SPREADING && coming_back(history, pool, Horizon::Lasting).is_some()
    };
    found.iter().any(|finding| finding.kind == Kind::MemoryThrash)
        || Pool::all(history).any(was_thrashing)
}

/// The stalled tasks are victims. The culprit is who grew, and may well be asleep.
fn who_took_it(history: &History, pool: Pool) -> (Blame, Option<Bytes>) {
    let growth = |part: &Part, window: Window| {
        let start_up = part.start_up.filter(|&(at, _)| history.at.since(at) <= window.length());
        part.held.as_ref().map_or(Bytes::ZERO, |held| held.rise(window).grown)
            + start_up.map_or(Bytes::ZERO, |(_, took)| took)
    };
    let total =
        |window| history.subtree(pool.top).map(|(_, part)| growth(part, window)).sum::<Bytes>();
    let searches = [RECENT, Duration::MAX]
        .into_iter()
        .flat_map(|within| [(within, TOOK_MUCH), (within, TOOK_SOME)]);
    let mut found = searches.filter_map(|(within, share)| {
        Window::all()
            .take_while(|window| window.length() <= within)
            .find(|&window| total(window) >= pool.capacity * share)
    });
    let Some(window) = found.next() else {
        return (Blame::default(), None);
    };
    let causes = || history.subtree(pool.top).map(|(_, part)| (part, growth(part, window)));
    let blame = Blame::of(causes().map(|(part, grown)| (part, grown.0 as f64)), 0.0);
    let blamed = causes().filter(|(part, _)| {
        blame.culprit.as_ref().is_none_or(|culprit| culprit == part.workload())
    });
    let took = blamed.map(|(_, grown)| grown).sum();
    (blame, Some(took))
}
