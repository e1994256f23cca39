//! `memory_thrash`: a pool of memory is short, and workloads stall because their working sets
//! are evicted or swapped, and read back in.
//!
//! The thresholds were set on the lab's `burst`, `swap-thrash` and `zram-thrash`, which must be
//! critical within 3 s of their onset, and on its quiet scenarios.

use super::{
    blame::{Blame, set_aside_for},
    finding::{Facts, Finding, Severity},
    victims::{Harm, MANY, Victim, ranked},
};
use crate::{
    history::{CgroupHistory, Horizon, NOTABLE_STALL},
    kinds::Kind,
    pools::{Pool, Pools, Scope, recent_growth},
    sample::{
        Counter,
        units::{Amount, ByteRate, Bytes},
    },
};

/// A workload that is stalled for this share of its time is badly harmed.
pub const BADLY_STALLED: f64 = 0.3;

/// Reclaim burns CPU, so a stalled daemon loses time on the run queue too. That counts with this
/// weight, since only some of it is the thrash's doing.
const RUN_DELAY_WEIGHT: f64 = 1.0 / 3.0;

/// While others thrash on swap, a daemon is starved if it waits for a CPU this much of its time.
const STARVED_BY_SWAP: f64 = 0.4;

/// A full stall brings the lasting share to this in 4 s.
const FOR_SECONDS: f64 = 0.2;

/// One stalled workload has its own trouble. Two show that it spreads.
const SPREADING: usize = 2;

/// With more than this share of a pool to spare, stalls must last to count as thrash.
const NOTHING_SPARE: f64 = 0.05;

/// With this share of a pool to spare, it is not full: reclaim is taking the wrong pages.
const MUCH_SPARE: f64 = 0.25;

/// In thrash, at least this share of what is reclaimed is read back in. Workloads that stream
/// files also wait in reclaim, but what they evict stays away.
const READ_BACK: f64 = 0.3;

/// Stalls go on for up to this many seconds after memory has been freed, while working sets are
/// read back in. They took up to 5 s in the lab, and a larger node has more to read.
const RECOVERY_SECONDS: usize = 30;

pub fn detect(pools: &Pools, _: &[Finding]) -> Vec<Finding> {
    let short = pools.memory.iter().filter(|pool| pool.is_short && !is_recovering(pool));
    let found: Vec<_> = short.filter_map(|pool| Some((pool, examine(pool)?))).collect();
    // Thrash under a shared limit or on one NUMA node also shows in the whole node's counters. The
    // node is the cause as well only if it has nothing to spare itself.
    let is_narrower_found = found.iter().any(|(pool, _)| pool.scope != Scope::Node);
    let is_cause = |pool: &Pool<Bytes>| {
        pool.scope != Scope::Node || has_nothing_spare(pool) || !is_narrower_found
    };
    found.into_iter().filter(|(pool, _)| is_cause(pool)).map(|(_, finding)| finding).collect()
}

fn is_recovering(pool: &Pool<Bytes>) -> bool {
    pool.used.recent_peak(0..RECOVERY_SECONDS) - pool.used.latest() > pool.capacity * NOTHING_SPARE
        && !has_nothing_spare(pool)
}

/// Whether thrash is, or just was, what makes disks slow and waits long. Thrash in a pool that
/// the node does not depend on never stands in for harm to the node.
pub fn explains_stalls(pools: &Pools, found: &[Finding]) -> bool {
    let was_thrashing = |pool: &Pool<Bytes>| {
        (pool.is_short || !matches!(pool.scope, Scope::Limit(_)))
            && pool.is_vital()
            && stalled(pool, Horizon::Lasting).len() >= SPREADING
            && read_back(pool, Horizon::Lasting).is_some()
    };
    found.iter().any(|finding| finding.kind == Kind::MemoryThrash && !finding.is_local)
        || pools.memory.iter().any(was_thrashing)
}

/// The workloads that stall because the pool is short, the worst first.
pub fn victims<A: Amount>(pool: &Pool<A>, horizon: Horizon) -> Vec<Victim> {
    if pool.is_short { stalled(pool, horizon) } else { Vec::new() }
}

fn stalled<A: Amount>(pool: &Pool<A>, horizon: Horizon) -> Vec<Victim> {
    // Under a shared limit that is full of cache, busy readers wait in reclaim all day. The
    // kernel does not say how much of what it reclaims there comes back, so each must show it.
    let counts = |it: &&CgroupHistory| pool.scope == Scope::Node || it.stalls.is_paging_in();
    let shares = bystanders(pool).filter(counts).map(|it| (it, it.stalls.memory.over(horizon)));
    let mut victims = ranked(shares);
    victims.retain(|victim| victim.stalled() >= NOTABLE_STALL);
    victims
}

/// The members whose stalls can be the pool's doing. The root's are mostly the kernel's own,
/// such as kswapd's, and stalls at a workload's own limit are its own trouble.
fn bystanders<'a, A: Amount>(pool: &Pool<'a, A>) -> impl Iterator<Item = &'a CgroupHistory> {
    let busy = pool.members().filter(|(_, it)| !it.is_root() && !it.stalls.is_idle());
    busy.filter(|&(index, _)| !pool.history.is_at_private_limit(index)).map(|(_, it)| it)
}

fn examine(pool: &Pool<Bytes>) -> Option<Finding> {
    let paging_in = read_back(pool, Horizon::Now)?;
    let mut victims = stalled(pool, Horizon::Now);
    let mut severity = judge(pool, &victims);
    if let Some(daemon) = starved_by_swap(pool) {
        severity = Some(Severity::Critical);
        if victims.iter().all(|victim| victim.workload != *daemon.workload()) {
            victims.push(Victim::new(daemon, Harm::Stalled(run_delay(daemon, Horizon::Now))));
        }
    }
    let severity = severity?;

    // If a large workload has just ended, that was the likely cause. Those who are left are not.
    let growth = if pool.is_freeing() { Vec::new() } else { recent_growth(pool) };
    let set_aside = set_aside_for(growth.iter().map(|it| (it.set_aside, it.lately)));
    let blame = Blame::of_growth(pool.history, &growth);
    let took = (!growth.is_empty()).then(|| blame.taken(&growth));
    let facts = Facts::Thrash {
        scope: pool.scope.clone(),
        stalled: victims.len(),
        paging_in,
        took,
        set_aside,
        spare: (pool.spare > pool.capacity * MUCH_SPARE).then_some(pool.spare),
    };
    let finding = Finding::new(Kind::MemoryThrash, severity, blame, victims, facts);
    Some(Finding { is_local: !pool.is_vital(), ..finding })
}

fn judge(pool: &Pool<Bytes>, now: &[Victim]) -> Option<Severity> {
    // Under a shared limit, the daemon may be the only one that has any work.
    let is_daemons_limit =
        matches!(pool.scope, Scope::Limit(_)) && now.iter().any(|it| it.daemon.is_some());
    let least = if is_daemons_limit { 1 } else { SPREADING };
    if now.len() < least {
        return None;
    }
    let hits_a_daemon = |victims: &[Victim], horizon| {
        daemons(pool).any(|daemon| {
            let delayed = run_delay(daemon, horizon) * RUN_DELAY_WEIGHT;
            let victim = victims.iter().find(|victim| victim.workload == *daemon.workload());
            victim.is_some_and(|victim| victim.stalled() + delayed >= BADLY_STALLED)
        })
    };
    let count =
        |victims: &[Victim], least| victims.iter().filter(|it| it.stalled() >= least).count();
    let is_grave = |victims: &[Victim], horizon| {
        count(victims, BADLY_STALLED) >= MANY || hits_a_daemon(victims, horizon)
    };
    let (lasting, is_full) = (stalled(pool, Horizon::Lasting), has_nothing_spare(pool));
    let has_lasted = lasting.len() >= least && (is_full || is_grave(&lasting, Horizon::Lasting));
    if (is_full && hits_a_daemon(now, Horizon::Now)) || (is_grave(now, Horizon::Now) && has_lasted)
    {
        return Some(Severity::Critical);
    }
    (count(&lasting, FOR_SECONDS) >= SPREADING).then_some(Severity::Warning)
}

/// Thrash on compressed swap burns CPU and waits for no disk. It may show only as refaults in
/// several workloads while a daemon cannot get a CPU.
fn starved_by_swap<'a>(pool: &Pool<'a, Bytes>) -> Option<&'a CgroupHistory> {
    let swaps = pool.history.memory?.breakdown.swapped > Bytes::ZERO && has_nothing_spare(pool);
    let daemon =
        daemons(pool).find(|it| swaps && run_delay(it, Horizon::Now) >= STARVED_BY_SWAP)?;
    (bystanders(pool).filter(|it| it.stalls.is_paging_in()).count() >= SPREADING).then_some(daemon)
}

fn has_nothing_spare(pool: &Pool<Bytes>) -> bool {
    pool.spare <= pool.capacity * NOTHING_SPARE
}

fn daemons<'a>(pool: &Pool<'a, Bytes>) -> impl Iterator<Item = &'a CgroupHistory> {
    pool.members().map(|(_, cgroup)| cgroup).filter(|cgroup| cgroup.daemon().is_some())
}

fn run_delay(daemon: &CgroupHistory, horizon: Horizon) -> f64 {
    daemon.stalls.rate(Counter::RunDelay, horizon)
}

/// What the pool's shortage makes workloads read back in, if that is a good part of what is
/// reclaimed.
fn read_back(pool: &Pool<Bytes>, horizon: Horizon) -> Option<ByteRate> {
    let history = pool.history;
    let (mut shared, mut at_own_limit) = (0.0, 0.0);
    for (index, cgroup) in pool.members().filter(|(_, cgroup)| !cgroup.stalls.is_idle()) {
        let sum = if history.is_at_private_limit(index) { &mut at_own_limit } else { &mut shared };
        *sum += cgroup.stalls.paging_in(horizon);
    }
    if pool.scope != Scope::Node {
        return Some(ByteRate::new(shared));
    }
    let paging_in = f64::max(shared, history.paging_in.over(horizon) - at_own_limit);
    let reclaim = history.reclaim.over(horizon);
    (reclaim > 0.0 && paging_in >= reclaim * READ_BACK).then_some(ByteRate::new(paging_in))
}
