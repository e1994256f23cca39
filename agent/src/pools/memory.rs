//! The pools of memory: the node's, each limit that several workloads share, and each set of NUMA
//! nodes that workloads are bound to.
//!
//! Headroom is what can be taken before anybody's working set goes. `MemAvailable` is more than
//! that, because it counts the cache that programs are running from.

use super::{
    pool::{Consumer, Limit, Overflow, Pool, Scope},
    precedents::Precedents,
    swap,
};
use crate::{
    history::{CgroupHistory, History, Horizon, NOTABLE_PAGING, NumaHistory, Series},
    kinds::Resource,
    sample::{
        Memory,
        units::{Amount, Bytes},
    },
};

/// The share of the kernel's shrinkable caches that is counted on, as in `MemAvailable`.
const SHRINKS: f64 = 0.5;

/// Refaults begin when the headroom is gone, and become a stall once this share of the hot cache
/// is missing as well. Fitted to the onsets of the lab's gradual freezes.
const TOLERATED_LOSS: f64 = 0.125;

/// On a large node the stall comes sooner: once a disk cannot read the missing cache back in a
/// second. A guess at a cloud disk's speed.
const MOST_TOLERATED_LOSS: Bytes = Bytes::mib(64);

/// The kernel's penalty above `memory.high` is at its greatest from this many times the limit.
/// Each thread then sleeps for 2 s for every 256 KiB (`calculate_high_delay` in memcontrol.c), and
/// so gains the second amount in ten minutes, which is how far a page looks ahead.
const FULL_THROTTLE: f64 = 1.18;
const THROTTLED_PER_THREAD: Bytes = Bytes::kib(128 * 600);

/// NUMA nodes are under reclaim while their free memory is within this many times the reserve,
/// since kswapd keeps it about there. A guess.
const NEAR_RESERVE: f64 = 2.0;

/// The memory of a pool that is not held, by how it can be had.
struct Unheld {
    free: Bytes,
    /// The part of `free` that the kernel keeps for itself.
    reserve: Bytes,
    cache: Bytes,
    /// The parts of `cache` that are expected, and that have been shown, to be in use.
    hot: Bytes,
    proven_hot: Bytes,
    /// The kernel's own caches.
    shrinkable: Bytes,
}

/// The node's comes first.
pub fn pools<'a>(history: &'a History) -> Vec<Pool<'a, Bytes>> {
    let limits = (1..history.cgroups.len()).filter_map(|top| shared_limit(history, top));
    let numa = history.numa.iter().filter_map(|nodes| numa_nodes(history, nodes));
    let swap = swap::overflow(history);
    let with_swap = |pool: Pool<'a, Bytes>| {
        let allowed = swap::allowance(history, pool.top).filter(|_| pool.top > 0);
        let amount = allowed.map_or(swap.amount, |allowed| allowed.min(swap.amount));
        Pool { overflow: Overflow { amount, ..swap }, ..pool }
    };
    node(history).into_iter().chain(limits).chain(numa).map(with_swap).collect()
}

fn node(history: &History) -> Option<Pool<'_, Bytes>> {
    let (memory, root) = (history.memory?, history.cgroups.first()?);
    let unheld = unheld(&memory, root.subtree.hot, root.subtree.proven_hot);
    // What a balloon has taken off the total counts as used, so it stays in the capacity.
    let capacity = memory.total.max(history.set_aside.largest_total);
    let pool = pool(history, capacity, root.subtree_held.as_ref()?, &unheld);
    Some(Pool { is_short: is_reclaiming(history), ..pool })
}

/// Either limit will do: at `memory.high`, too, reclaim takes the working sets of all beneath it.
fn shared_limit(history: &History, top: usize) -> Option<Pool<'_, Bytes>> {
    let cgroup @ CgroupHistory { last, subtree, .. } = &history.cgroups[top];
    let (limit, usage) = (last.tightest_limit().filter(|_| cgroup.is_shared())?, last.usage?);
    let reclaimable = usage - subtree.memory.pinned() - subtree.memory.huge_pages;
    let cache = subtree.memory.cache.min(reclaimable);
    let unheld = Unheld {
        free: limit - usage,
        reserve: usage - limit,
        cache,
        hot: subtree.hot,
        proven_hot: subtree.proven_hot,
        shrinkable: reclaimable - cache,
    };
    let pool = pool(history, limit, cgroup.subtree_held.as_ref()?, &unheld);
    let scope = Scope::Limit(cgroup.workload().clone());
    Some(Pool { scope, top, is_short: last.is_at_limit(), ..pool })
}

fn numa_nodes<'a>(history: &'a History, numa: &'a NumaHistory) -> Option<Pool<'a, Bytes>> {
    // Only the machine as a whole tells how much of its warm cache has proved hot or cold.
    let (all, warm) = (history.cgroups.first()?.subtree, numa.memory.breakdown.warm());
    let here = |amount: Bytes| warm * amount.share_of(all.memory.warm()).min(1.0);
    let unheld = unheld(&numa.memory, here(all.hot), here(all.proven_hot));
    let is_short = is_reclaiming(history) && unheld.free <= unheld.reserve * NEAR_RESERVE;
    let pool = pool(history, numa.memory.total, &numa.held, &unheld);
    Some(Pool { scope: Scope::Numa(numa.nodes), is_short, ..pool })
}

fn is_reclaiming(history: &History) -> bool {
    history.reclaim.over(Horizon::Now) > NOTABLE_PAGING.as_f64()
}

fn unheld(memory: &Memory, hot: Bytes, proven_hot: Bytes) -> Unheld {
    let Memory { free, shrinkable, .. } = *memory;
    let (reserve, cache) = (memory.reserve.unwrap_or_default(), memory.breakdown.cache);
    Unheld { free, reserve, cache, hot, proven_hot, shrinkable }
}

fn pool<'a>(
    history: &'a History,
    capacity: Bytes,
    used: &'a Series,
    unheld: &Unheld,
) -> Pool<'a, Bytes> {
    let Unheld { free, reserve, cache, hot, proven_hot, shrinkable } = *unheld;
    let spare = free + (cache - hot) + shrinkable * SHRINKS - reserve;
    let at_best = free + (cache - proven_hot) + shrinkable - reserve;
    Pool {
        history,
        resource: Resource::Memory,
        scope: Scope::Node,
        top: 0,
        capacity,
        used,
        spare,
        overflow: Overflow::default(),
        untested: at_best - spare,
        tolerance: (hot * TOLERATED_LOSS).min(MOST_TOLERATED_LOSS),
        is_short: false,
        consumers,
    }
}

fn consumers<'a>(pool: &Pool<'a, Bytes>) -> Vec<Consumer<'a, Bytes>> {
    let history = pool.history;
    let precedents = Precedents::new(history, pool.capacity);
    // What a workload has just given up is nobody's until the kernel has freed it, and so looks
    // like the root's growth.
    let is_freeing = pool.is_freeing();
    let workloads = pool.members().filter_map(|(index, cgroup)| {
        Some(Consumer {
            precedent: precedents.of(cgroup),
            is_established: cgroup.is_established && !(cgroup.is_root() && is_freeing),
            start_up: cgroup.start_up.map(|start_up| (start_up.ended, start_up.took)),
            limit: pool.tightest_limit(index, |on| limit(history, index, on)),
            overflow_allowed: swap::allowance(history, index),
            ..Consumer::new(cgroup, cgroup.held.as_ref()?)
        })
    });
    let set_aside = history.set_aside.iter().filter(|_| pool.scope == Scope::Node);
    let set_aside = set_aside.map(|(purpose, used)| Consumer {
        set_aside: Some(purpose),
        is_established: true,
        ..Consumer::new(&history.cgroups[0], used)
    });
    workloads.chain(set_aside).collect()
}

/// How far the limits of the cgroup `on` really stop the cgroup `index` beneath it.
fn limit(history: &History, index: usize, on: usize) -> Option<Limit<Bytes>> {
    let CgroupHistory { last, subtree, .. } = &history.cgroups[on];
    // Growth at the cost of a cgroup's own hot cache takes nothing more from the pool.
    let taken = subtree.memory.pinned() + subtree.memory.huge_pages + subtree.hot;
    let hard = last.limit.map(|limit| (limit - taken, false));
    // Beyond the full throttle, the growth that is measured is what gets through.
    let throttle =
        last.high.map(|high| high * FULL_THROTTLE).filter(|full| last.usage < Some(*full));
    let soft = throttle
        .zip(history.cgroups[index].last.tasks)
        .map(|(full, tasks)| (full - taken + THROTTLED_PER_THREAD * tasks.own.as_f64(), true));
    let (room, is_throttle) = hard.into_iter().chain(soft).min()?;
    let beyond = swap::beyond_limit(history, index);
    Some(Limit { on, room: room + beyond.in_ram, overflow: beyond.swapped, is_throttle })
}
