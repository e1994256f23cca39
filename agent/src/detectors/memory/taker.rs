//! Who took the memory of a pool that is thrashing.

use std::time::Duration;

use super::Pool;
use crate::{
    detectors::blame::Blame,
    history::{CgroupHistory, History, Window},
    sample::units::Bytes,
};

/// The blame goes to the latest growth that took this share of the pool.
const TOOK_MUCH: f64 = 0.1;
const TOOK_SOME: f64 = 0.02;

/// Some growth within this time counts before much growth long ago.
const RECENT: Duration = Duration::from_secs(1200);

/// The stalled tasks are victims. The culprit is who grew, and may well be asleep.
pub fn who_took_it(history: &History, pool: Pool) -> (Blame, Option<Bytes>) {
    let growth = |part: &CgroupHistory, window: Window| {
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
    let parts = || history.subtree(pool.top).map(|(_, part)| part);
    let blame = Blame::of(parts().map(|part| (part, growth(part, window).0 as f64)), 0.0);
    let is_blamed =
        |part: &&CgroupHistory| blame.culprit.as_ref().is_none_or(|it| it == part.workload());
    // That window holds only the end of the growth. Longer ones count while they add to it.
    let mut took = Bytes::ZERO;
    for window in Window::all().filter(|longer| longer.length() >= window.length()) {
        let grown = parts().filter(is_blamed).map(|part| growth(part, window)).sum();
        let adds_much = grown >= took * 1.25;
        took = took.max(grown);
        if !adds_much {
            break;
        }
    }
    (blame, Some(took))
}
