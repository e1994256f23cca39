//! Every pool of the node.

use std::time::Duration;

use super::{
    memory, pids,
    pool::{Pool, Scope},
};
use crate::{
    history::History,
    kinds::Resource,
    sample::{
        Role,
        units::{Amount, Bytes, Quantity, Threads},
    },
};

/// On a healthy node the daily wave makes every workload a grower in the windows beyond this, and
/// they are most of the forecast's work. So until there is an alarm, they are looked at only once
/// in each period, which is a sixty-fourth of the shortest of them.
pub const LONG_WINDOW: Duration = Duration::from_secs(8192);
pub const LONG_WINDOW_PERIOD: Duration = Duration::from_secs(256);

pub struct Pools<'a> {
    pub history: &'a History,
    pub memory: Vec<Pool<'a, Bytes>>,
    pub pids: Vec<Pool<'a, Threads>>,
    /// How far back the forecasts of this sample look.
    pub longest_window: Duration,
}

/// For each resource, how full its pool with the least headroom is. `None` if that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Levels {
    pub memory: Option<Level<Bytes>>,
    /// Of the pools of memory that a new pod would draw on.
    pub memory_for_pods: Option<Level<Bytes>>,
    pub pids: Option<Level<Threads>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level<A> {
    pub capacity: A,
    /// The part of the headroom that every consumer can reach.
    pub spare: A,
    pub headroom: A,
    /// The headroom if all that is untested proves spare.
    pub best_case: A,
}

impl<'a> Pools<'a> {
    /// Long windows are left out unless `looks_far`.
    pub fn of(history: &'a History, looks_far: bool) -> Self {
        let longest_window = if looks_far { Duration::MAX } else { LONG_WINDOW };
        Self { history, memory: memory::pools(history), pids: pids::pools(history), longest_window }
    }

    pub fn levels(&self) -> Levels {
        let holds_pods = |pool: &&Pool<Bytes>| match pool.scope {
            Scope::Limit(_) => self.history.cgroups[pool.top].last.info.role == Role::PodGroup,
            _ => pool.scope == Scope::Node,
        };
        let for_pods = self.memory.iter().filter(holds_pods).min_by_key(|pool| pool.headroom());
        Levels {
            memory: nearest(&self.memory).map(level),
            memory_for_pods: for_pods.map(level),
            pids: nearest(&self.pids).map(level),
        }
    }

    pub fn least_headroom(&self, resource: Resource) -> Option<(Scope, Quantity)> {
        fn headroom<A: Amount>(pool: &Pool<A>) -> (Scope, Quantity) {
            (pool.scope.clone(), pool.headroom().into())
        }
        match resource {
            Resource::Memory => nearest(&self.memory).map(headroom),
            Resource::Pids => nearest(&self.pids).map(headroom),
        }
    }
}

fn nearest<'p, 'a, A: Amount>(pools: &'p [Pool<'a, A>]) -> Option<&'p Pool<'a, A>> {
    pools.iter().filter(|pool| pool.is_vital()).min_by_key(|pool| pool.headroom())
}

fn level<A: Amount>(pool: &Pool<A>) -> Level<A> {
    let (capacity, spare, headroom) = (pool.capacity, pool.spare, pool.headroom());
    Level { capacity, spare, headroom, best_case: headroom + pool.untested }
}
