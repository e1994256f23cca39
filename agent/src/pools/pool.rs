//! The one type for anything finite that several workloads share.

use std::sync::Arc;

use crate::{
    history::{CgroupHistory, History, Series},
    kinds::Resource,
    sample::{
        Workload,
        units::{Amount, Uptime},
    },
};

/// What bounds a pool.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Node,
    /// A limit on a cgroup that has several workloads beneath it.
    Limit(Arc<Workload>),
}

pub struct Pool<'a, A> {
    pub history: &'a History,
    pub resource: Resource,
    pub scope: Scope,
    /// The index in the history of the cgroup whose subtree draws on the pool.
    pub top: usize,
    pub capacity: A,
    /// What all its consumers hold together, over time.
    pub used: &'a Series<A>,
    /// What any consumer can take before somebody is harmed.
    pub spare: A,
    /// What can be taken beyond `spare`, but not by every consumer: for memory, the free swap.
    pub overflow: A,
    /// What may prove spare as well, but has not been tested: for memory, the warm cache.
    pub untested: A,
    /// Harm sets in gradually. The forecast expects the stall once this much more than the
    /// headroom has been taken.
    pub tolerance: A,
    /// The kernel is already reclaiming from it, or refusing it.
    pub is_short: bool,
    /// Describes a cgroup as a consumer; `None` if what it holds is not known. It is called only
    /// for a pool that grows, which keeps a calm node cheap.
    pub consumer: fn(&Self, usize) -> Option<Consumer<'a, A>>,
}

/// A cgroup that holds part of a pool. The root stands for the kernel, and for all that no other
/// cgroup is charged for.
pub struct Consumer<'a, A> {
    pub cgroup: &'a CgroupHistory,
    /// What it holds, over time.
    pub used: &'a Series<A>,
    /// It is past its start-up, so growth is not to be expected of it.
    pub is_established: bool,
    /// When its start-up ended and what that took, if `used` has forgotten it.
    pub start_up: Option<(Uptime, A)>,
    /// The first limit inside the pool that would stop its growth.
    pub limit: Option<Limit<A>>,
    /// How much of the pool's overflow it may take, if not all.
    pub overflow_allowed: Option<A>,
}

#[derive(Clone, Copy)]
pub struct Limit<A> {
    /// The index in the history of the cgroup that has the limit.
    pub on: usize,
    /// How much more of the pool it lets its cgroups take.
    pub room: A,
}

impl<'a, A: Amount> Pool<'a, A> {
    pub fn headroom(&self) -> A {
        self.spare + self.overflow
    }

    /// The cgroups that draw on it, each with its index in the history.
    pub fn members(&self) -> impl Iterator<Item = (usize, &'a CgroupHistory)> {
        self.history.subtree(self.top)
    }

    pub fn consumers(&self) -> Vec<Consumer<'a, A>> {
        self.members().filter_map(|(index, _)| (self.consumer)(self, index)).collect()
    }

    /// Of the limits between a cgroup and the top of the pool, the one with the least room.
    pub fn tightest_limit(
        &self,
        index: usize,
        room: impl Fn(&CgroupHistory) -> Option<A>,
    ) -> Option<Limit<A>> {
        let inside = self.history.ancestors(index).take_while(|&(on, _)| on != self.top);
        let limits = inside.filter_map(|(on, cgroup)| Some(Limit { on, room: room(cgroup)? }));
        limits.min_by_key(|limit| limit.room)
    }
}
