//! Who filled a pool that is already short. The workloads that stall are victims; the cause is
//! whoever grew last, and that one may well be asleep by now.

use std::time::Duration;

use super::pool::{Consumer, Pool};
use crate::{
    history::{CgroupHistory, Purpose, Window},
    sample::units::Amount,
};

/// The cause is the latest growth that took the first of these shares of the pool, or failing
/// that the second. Both are guesses.
const SHARES: [f64; 2] = [0.1, 0.02];

/// Some growth within this time counts before much growth long ago. A guess.
const RECENT: Duration = Duration::from_secs(1200);

/// A window twice as long belongs to the same growth if it holds this many times as much. A guess.
const SAME_GROWTH: f64 = 1.25;

pub struct RecentGrowth<'a, A> {
    pub cgroup: &'a CgroupHistory,
    pub set_aside: Option<Purpose>,
    /// In the shortest window that holds enough growth. This decides the blame.
    pub lately: A,
    /// Since that growth began.
    pub in_all: A,
}

/// Empty if nobody has grown.
pub fn recent_growth<'a, A: Amount>(pool: &Pool<'a, A>) -> Vec<RecentGrowth<'a, A>> {
    let consumers = pool.consumers();
    let grown = |consumer: &Consumer<A>, window: Window| {
        let start_up =
            consumer.start_up.filter(|&(ended, _)| pool.history.at.since(ended) <= window.length());
        consumer.used.kept(window) + start_up.map(|(_, took)| took).unwrap_or_default()
    };
    // Memory that merely passes from one consumer to another, as from a workload that exits to the
    // kernel that frees it, fills nothing.
    let total = |window| {
        let fallen = pool.used.rise(window).peak - pool.used.latest();
        let net = pool.used.above_trough(window) - fallen;
        consumers.iter().map(|consumer| grown(consumer, window)).sum::<A>().min(net)
    };
    let totals: Vec<_> = Window::all().map(|window| (window, total(window))).collect();
    let mut searches =
        [RECENT, Duration::MAX].into_iter().flat_map(|it| SHARES.map(|share| (it, share)));
    let Some(first) = searches.find_map(|(within, share)| {
        let mut recent = totals.iter().take_while(|(window, _)| window.length() <= within);
        recent.position(|&(_, total)| total >= pool.capacity * share)
    }) else {
        return Vec::new();
    };

    let growth = |consumer: &Consumer<'a, A>| {
        let lately = Some(grown(consumer, totals[first].0)).filter(|it| *it > A::default())?;
        let mut in_all = lately;
        for &(window, _) in &totals[first + 1..] {
            let (before, longer) = (in_all, grown(consumer, window));
            in_all = in_all.max(longer);
            if longer < before * SAME_GROWTH {
                break;
            }
        }
        Some(RecentGrowth {
            cgroup: consumer.cgroup,
            set_aside: consumer.set_aside,
            lately,
            in_all,
        })
    };
    consumers.iter().filter_map(growth).collect()
}
