//! The pools of memory: the node's, and each limit that several workloads share.
//!
//! Headroom is what can be taken before anybody's working set goes. `MemAvailable` is more than
//! that, because it counts the cache that programs are running from.

use super::pool::{Consumer, Pool, Scope};
use crate::{
    history::{CgroupHistory, History, Horizon, NOTABLE_PAGING},
    kinds::Resource,
    sample::units::{Amount, Bytes},
};

/// The share of the kernel's shrinkable caches that is counted on, as in `MemAvailable`.
const SHRINKS: f64 = 0.5;

/// Refaults begin when the headroom is gone, and become a stall once this share of the hot cache
/// is missing as well. Fitted to the onsets of the lab's gradual freezes.
const TOLERATED_LOSS: f64 = 0.125;

/// On a large node the stall comes sooner: once a disk cannot read the missing cache back in a
/// second. A guess at a cloud disk's speed.
const MOST_TOLERATED_LOSS: Bytes = Bytes::mib(64);

/// The memory of a pool that is not held, by how it can be had.
struct Unheld {
    free: Bytes,
    /// The part of `free` that the kernel keeps for itself.
    reserve: Bytes,
    cache: Bytes,
    /// The kernel's own caches.
    shrinkable: Bytes,
}

/// The node's comes first.
pub fn pools(history: &History) -> Vec<Pool<'_, Bytes>> {
    let limits = (1..history.cgroups.len()).filter_map(|top| shared_limit(history, top));
    node(history).into_iter().chain(limits).collect()
}

fn node(history: &History) -> Option<Pool<'_, Bytes>> {
    let memory = history.memory?;
    let unheld = Unheld {
        free: memory.free,
        reserve: memory.reserve.unwrap_or_default(),
        cache: memory.breakdown.cache,
        shrinkable: memory.shrinkable,
    };
    let is_short = history.reclaim.over(Horizon::Now) > NOTABLE_PAGING.as_f64();
    Some(Pool { is_short, ..pool(history, 0, memory.total, &unheld)? })
}

fn shared_limit(history: &History, top: usize) -> Option<Pool<'_, Bytes>> {
    let cgroup = &history.cgroups[top];
    let limit = cgroup.last.limit.filter(|_| cgroup.is_shared())?;
    let usage = cgroup.last.usage?;
    let reclaimable = usage - cgroup.subtree.memory.pinned();
    let cache = cgroup.subtree.memory.cache.min(reclaimable);
    let unheld = Unheld {
        free: limit - usage,
        reserve: Bytes::ZERO,
        cache,
        shrinkable: reclaimable - cache,
    };
    Some(Pool {
        scope: Scope::Limit(cgroup.workload().clone()),
        is_short: cgroup.last.is_at_limit(),
        ..pool(history, top, limit, &unheld)?
    })
}

fn pool<'a>(
    history: &'a History,
    top: usize,
    capacity: Bytes,
    &Unheld { free, reserve, cache, shrinkable }: &Unheld,
) -> Option<Pool<'a, Bytes>> {
    let CgroupHistory { subtree, subtree_held, .. } = history.cgroups.get(top)?;
    let spare = free + (cache - subtree.hot) + shrinkable * SHRINKS - reserve;
    let at_best = free + (cache - subtree.proven_hot) + shrinkable - reserve;
    Some(Pool {
        history,
        resource: Resource::Memory,
        scope: Scope::Node,
        top,
        capacity,
        used: subtree_held.as_ref()?,
        spare,
        overflow: history.memory.map_or(Bytes::ZERO, |memory| memory.swap_free),
        untested: at_best - spare,
        tolerance: (subtree.hot * TOLERATED_LOSS).min(MOST_TOLERATED_LOSS),
        is_short: false,
        consumer,
    })
}

fn consumer<'a>(pool: &Pool<'a, Bytes>, index: usize) -> Option<Consumer<'a, Bytes>> {
    let cgroup = &pool.history.cgroups[index];
    // The kubelet allows a pod no swap by default, and little otherwise.
    let swap_rooms = pool
        .history
        .ancestors(index)
        .filter_map(|(_, cgroup)| Some(cgroup.last.swap_limit? - cgroup.subtree.memory.swapped));
    Some(Consumer {
        cgroup,
        used: cgroup.held.as_ref()?,
        is_established: cgroup.is_established,
        start_up: cgroup.start_up.map(|start_up| (start_up.ended, start_up.took)),
        // Growth at the cost of a cgroup's own hot cache takes nothing more from the pool.
        limit: pool.tightest_limit(index, |CgroupHistory { last, subtree, .. }| {
            Some(last.limit? - subtree.memory.pinned() - subtree.hot)
        }),
        overflow_allowed: swap_rooms.min(),
    })
}
