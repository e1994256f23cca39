//! The pool of process IDs. Each thread takes one, and when they are gone nothing can fork.

use super::pool::{Consumer, Limit, Overflow, Pool, Scope};
use crate::{
    history::History,
    kinds::Resource,
    sample::{Role, units::Threads},
};

/// Once PIDs have wrapped, the kernel hands out none below 300. Kernel threads hold some of
/// those, and are in the count already; that they hold a quarter is a guess.
const UNUSABLE: Threads = Threads(300 * 3 / 4);

/// With this share of the limit left, forks fail whenever there is a rush. A guess.
const EXHAUSTED: f64 = 0.01;

pub fn pools(history: &History) -> Vec<Pool<'_, Threads>> {
    node(history).into_iter().collect()
}

fn node(history: &History) -> Option<Pool<'_, Threads>> {
    let tasks = history.tasks.filter(|_| !history.cgroups.is_empty())?;
    let capacity = tasks.limit?;
    let spare = capacity - UNUSABLE - tasks.threads;
    Some(Pool {
        history,
        resource: Resource::Pids,
        scope: Scope::Node,
        top: 0,
        capacity,
        used: history.threads.as_ref()?,
        spare,
        overflow: Overflow::default(),
        untested: Threads::ZERO,
        tolerance: Threads::ZERO,
        is_short: spare <= capacity * EXHAUSTED,
        consumers,
    })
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
