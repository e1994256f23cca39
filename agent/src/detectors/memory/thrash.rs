//! `memory_thrash`: workloads stall because their working sets are evicted or
//! swapped, and read back in.

use std::time::Duration;

use super::{Pool, advice};
use crate::{
    detectors::{
        Finding, Kind, Severity,
        blame::{Blame, victims},
    },
    history::{History, Horizon, Part, Window},
    units::Bytes,
};

/// A workload that is stalled for this share of its time is badly harmed.
const BADLY: f64 = 0.3;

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

pub fn detect(history: &History) -> Option<Finding> {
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
    let mut paging_in: f64 = parts().map(|part| part.paging_in(Horizon::Now)).sum();
    if pool.is_node() {
        paging_in = paging_in.max(history.paging_in.over(Horizon::Now));
        // Busy readers also wait in reclaim, but what they evict stays away.
        if paging_in < history.reclaim.over(Horizon::Now) * COMING_BACK {
            return None;
        }
    } else if paging_in == 0.0 {
        return None;
    }

    let lasting = pool.harmed(history, Horizon::Lasting);
    let badly =
        |harmed: &[(_, f64)]| harmed.iter().filter(|(_, stalled)| *stalled >= BADLY).count();
    let at_the_cliff = pool.spare <= pool.capacity * NOTHING_SPARE;
    let severity = if badly(&harmed) >= MANY && (at_the_cliff || badly(&lasting) >= MANY) {
        Severity::Critical
    } else if lasting.len() >= SPREADING {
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
        Some(took) => format!("after {} took {took}", blame.subject()),
        None => "although none of them has grown lately".to_owned(),
    };
    Some(Finding {
        kind: Kind::MemoryThrash,
        severity,
        time_to_stall: Some(Duration::ZERO),
        summary: format!(
            "{} workloads are stalled, reading {}/s of evicted memory back in, because {} is out of memory {cause}.",
            harmed.len(),
            Bytes(paging_in as u64),
            pool.name(history),
        ),
        advice: advice::to_free_memory(history, &blame, culprit),
        victims: victims(&harmed, blame.culprit.as_ref()),
        culprit: blame.culprit,
        contributors: blame.contributors,
    })
}

/// The stalled tasks are victims. The culprit is who grew, and may well be asleep.
fn who_took_it(history: &History, pool: Pool) -> (Blame, Option<Bytes>) {
    let growth = |part: &Part, window| {
        part.held.as_ref().map_or(Bytes::ZERO, |held| held.rise(window).grown)
    };
    let total =
        |window| history.subtree(pool.top).map(|(_, part)| growth(part, window)).sum::<Bytes>();
    let first_with = |share| Window::all().find(|&window| total(window) >= pool.capacity * share);
    let Some(window) = first_with(TOOK_MUCH).or_else(|| first_with(TOOK_SOME)) else {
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
