//! `memory_thrash`: workloads stall because their working sets are evicted or
//! swapped, and read back in.

use std::sync::Arc;

use super::{Pool, advice, pool::is_at_own_limit, taker::who_took_it};
use crate::{
    detectors::{Finding, Kind, Severity},
    history::{CgroupHistory, History, Horizon},
    sample::{Counter, Workload, units::Bytes},
};

/// A workload that is stalled for this share of its time is badly harmed.
const BADLY: f64 = 0.3;

/// A wait for a CPU counts for less, since only some of it is the thrash's doing.
const RUN_DELAY_WEIGHT: f64 = 1.0 / 3.0;

/// A daemon that waits for a CPU for this share of its time is starved.
const STARVED: f64 = 0.4;

/// A full stall brings the lasting share to this in 4 s.
const FOR_SECONDS: f64 = 0.2;

/// One stalled workload has its own trouble. Two show that it spreads.
const SPREADING: usize = 2;
const MANY: usize = 3;

/// With more of a pool to spare than this, stalls must last to count as thrash.
const NOTHING_SPARE: f64 = 0.05;

/// In thrash, a good part of what is reclaimed comes straight back.
const COMING_BACK: f64 = 0.3;

pub fn detect(history: &History, _: &[Finding]) -> Option<Finding> {
    Pool::all(history)
        .filter_map(|pool| examine(history, pool))
        .max_by_key(|finding| finding.severity)
}

fn examine(history: &History, pool: Pool) -> Option<Finding> {
    if !pool.is_short {
        return None;
    }
    let paging_in = coming_back(history, pool, Horizon::Now)?;
    let mut harmed = pool.harmed(history, Horizon::Now);
    let mut severity = judge(history, pool, &harmed);
    if let Some(daemon) = starved_by_swap(history, pool) {
        severity = Some(Severity::Critical);
        if harmed.iter().all(|(workload, _)| workload != daemon.workload()) {
            harmed.insert(0, (daemon.workload().clone(), run_delay(daemon, Horizon::Now)));
        }
    }
    let severity = severity?;

    let (blame, took) = who_took_it(history, pool);
    let culprit = history
        .subtree(pool.top)
        .filter(|(_, part)| Some(part.workload()) == blame.culprit.as_ref());
    let culprit = culprit.max_by_key(|(_, part)| part.own.held()).map(|(index, _)| index);
    let cause = match took {
        Some(took) => format!("after {} took {took}", blame.subject("something")),
        None => "although none of them has grown lately".to_owned(),
    };
    let who = match &harmed[..] {
        [(only, _)] => format!("{only} is"),
        all => format!("{} workloads are", all.len()),
    };
    let summary = format!(
        "{who} stalled, reading {}/s of evicted memory back in, because {} is out of memory {cause}.",
        Bytes(paging_in as u64),
        pool.name(history),
    );
    let advice = advice::to_free_memory(history, &blame, culprit);
    Some(blame.into_finding(Kind::MemoryThrash, severity, &harmed, summary, advice))
}

fn judge(history: &History, pool: Pool, harmed: &[(Arc<Workload>, f64)]) -> Option<Severity> {
    if harmed.len() < SPREADING {
        return None;
    }
    // Reclaim burns CPU, so a daemon loses time on the run queue as well.
    let hits_a_daemon = |harmed: &[(Arc<Workload>, f64)], horizon| {
        daemons(history, pool).any(|daemon| {
            let delayed = run_delay(daemon, horizon) * RUN_DELAY_WEIGHT;
            let stalled = harmed.iter().find(|(workload, _)| workload == daemon.workload());
            stalled.is_some_and(|(_, stalled)| stalled + delayed >= BADLY)
        })
    };
    let is_grave = |harmed: &[(Arc<Workload>, f64)], horizon| {
        harmed.iter().filter(|(_, stalled)| *stalled >= BADLY).count() >= MANY
            || hits_a_daemon(harmed, horizon)
    };
    let (lasting, at_the_cliff) = (pool.harmed(history, Horizon::Lasting), is_at_the_cliff(pool));
    let has_lasted =
        lasting.len() >= SPREADING && (at_the_cliff || is_grave(&lasting, Horizon::Lasting));
    if (at_the_cliff && hits_a_daemon(harmed, Horizon::Now))
        || (is_grave(harmed, Horizon::Now) && has_lasted)
    {
        return Some(Severity::Critical);
    }
    let for_seconds = lasting.iter().filter(|(_, stalled)| *stalled >= FOR_SECONDS).count();
    (for_seconds >= SPREADING).then_some(Severity::Warning)
}

/// Thrash on zram waits for no disk. Without PSI and probes, it shows only as refaults in
/// several workloads while a daemon cannot get a CPU.
fn starved_by_swap(history: &History, pool: Pool) -> Option<&CgroupHistory> {
    let refaults = |&(index, part): &(usize, &CgroupHistory)| {
        index > 0 && part.is_paging_in() && !is_at_own_limit(history, index)
    };
    let swaps = history.memory?.breakdown.swapped > Bytes::ZERO && is_at_the_cliff(pool);
    let daemon =
        daemons(history, pool).find(|it| swaps && run_delay(it, Horizon::Now) >= STARVED)?;
    (history.subtree(pool.top).filter(refaults).count() >= SPREADING).then_some(daemon)
}

fn is_at_the_cliff(pool: Pool) -> bool {
    pool.spare <= pool.capacity * NOTHING_SPARE
}

fn daemons(history: &History, pool: Pool) -> impl Iterator<Item = &CgroupHistory> {
    history.subtree(pool.top).map(|(_, part)| part).filter(|part| part.daemon().is_some())
}

fn run_delay(daemon: &CgroupHistory, horizon: Horizon) -> f64 {
    daemon.rate(Counter::RunDelay, horizon)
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
