//! The pools of process IDs: the node's, and each `pids.max` that several workloads share.
//! Each thread takes one, and when they are gone nothing can fork.

use super::pool::{Consumer, Limit, Overflow, Pool, Scope};
use crate::{
    history::{History, Series},
    kinds::Resource,
    sample::{Role, units::Threads},
};

/// Once PIDs have wrapped, the kernel hands out none below 300. Kernel threads hold some of
/// those, and are in the count already; that they hold a quarter is a guess.
const UNUSABLE: Threads = Threads(300 * 3 / 4);

/// With this share of the limit left, forks fail whenever there is a rush. A guess.
const EXHAUSTED: f64 = 0.01;

/// The node's comes first.
pub fn pools(history: &History) -> Vec<Pool<'_, Threads>> {
    let limits = (1..history.cgroups.len()).filter_map(|top| shared_limit(history, top));
    node(history).into_iter().chain(limits).collect()
}

fn node(history: &History) -> Option<Pool<'_, Threads>> {
    let tasks = history.tasks.filter(|_| !history.cgroups.is_empty())?;
    let capacity = tasks.limit?;
    Some(pool(history, capacity, history.threads.as_ref()?, capacity - UNUSABLE - tasks.threads))
}

fn shared_limit(history: &History, top: usize) -> Option<Pool<'_, Threads>> {
    let cgroup = &history.cgroups[top];
    let (used, room) = (cgroup.subtree_threads.as_ref()?, cgroup.last.tasks?.room?);
    let scope = Scope::Limit(cgroup.workload().clone());
    Some(Pool { scope, top, ..pool(history, used.latest() + room, used, room) })
}

fn pool<'a>(
    history: &'a History,
    capacity: Threads,
    used: &'a Series<Threads>,
    spare: Threads,
) -> Pool<'a, Threads> {
    Pool {
        history,
        resource: Resource::Pids,
        scope: Scope::Node,
        top: 0,
        capacity,
        used,
        spare,
        overflow: Overflow::default(),
        untested: Threads::ZERO,
        tolerance: Threads::ZERO,
        is_short: spare <= capacity * EXHAUSTED,
        consumers,
    }
}

fn consumers<'a>(pool: &Pool<'a, Threads>) -> Vec<Consumer<'a, Threads>> {
    // A `pids.max` that all pods share protects none of them. It is part of the pool's capacity.
    let limit = |on: usize| {
        let cgroup = &pool.history.cgroups[on].last;
        let room = cgroup.tasks.filter(|_| cgroup.info.role != Role::PodGroup)?.room?;
        Some(Limit { on, room, overflow: Threads::ZERO, is_throttle: false })
    };
    let consumers = pool.members().filter_map(|(index, cgroup)| {
        Some(Consumer {
            // The root also has the threads of small workloads, which may all be starting.
            is_established: cgroup.is_established && !cgroup.is_root(),
            limit: pool.tightest_limit(index, limit),
            ..Consumer::new(cgroup, cgroup.threads.as_ref()?)
        })
    });
    consumers.collect()
}
