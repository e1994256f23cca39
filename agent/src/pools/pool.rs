//! The one type for anything finite that several workloads share.

use std::sync::Arc;

use crate::{
    history::{CgroupHistory, History, Purpose, Series},
    kinds::Resource,
    sample::{
        Role, Workload,
        units::{Amount, Bytes, PerSecond, Uptime},
    },
};

/// A guess at the share of a pool that takes the kernel more than a moment to free.
const NOTABLE_RELEASE: f64 = 0.05;

/// What bounds a pool.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Node,
    /// A limit on a cgroup that has several workloads beneath it.
    Limit(Arc<Workload>),
    /// The NUMA nodes that some workloads are bound to. Bit N stands for node N.
    Numa(u64),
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
    pub overflow: Overflow<A>,
    /// What may prove spare as well, but has not been tested: for memory, the warm cache.
    pub untested: A,
    /// Harm sets in gradually. The forecast expects the stall once this much more than the
    /// headroom has been taken.
    pub tolerance: A,
    /// The kernel is already reclaiming from it, or refusing it.
    pub is_short: bool,
    /// Lists those whose amounts are known. It is called only for a pool that grows or is short,
    /// which keeps a calm node cheap.
    pub consumers: fn(&Self) -> Vec<Consumer<'a, A>>,
}

/// What can be taken beyond a pool's `spare`, though not by every consumer, and not always without
/// harm. For memory it is the free swap. Most pools have none, which is the default.
#[derive(Clone, Copy, Default)]
pub struct Overflow<A> {
    pub amount: A,
    /// How fast it can be taken, if that is known to be slow.
    pub most_speed: Option<PerSecond<A>>,
    /// It is known to keep up with any growth.
    pub is_quick: bool,
    /// How fast it is being taken now.
    pub taken: PerSecond<A>,
}

/// A cgroup that holds part of a pool. The root stands for the kernel, and for all that no other
/// cgroup is charged for.
pub struct Consumer<'a, A> {
    pub cgroup: &'a CgroupHistory,
    /// It is not the cgroup, which is then the root, but memory that is set aside for this.
    pub set_aside: Option<Purpose>,
    /// What it holds, over time.
    pub used: &'a Series<A>,
    /// It is past its start-up, so growth is not to be expected of it.
    pub is_established: bool,
    /// When its start-up ended and what that took, if `used` has forgotten it.
    pub start_up: Option<(Uptime, A)>,
    pub precedent: Precedent<A>,
    /// The first limit inside the pool that would stop its growth.
    pub limit: Option<Limit<A>>,
    /// How much of the pool's overflow it may take, if not all.
    pub overflow_allowed: Option<A>,
}

/// What is known of how large a consumer gets, beyond its own series.
#[derive(Clone, Copy, Default)]
pub struct Precedent<A> {
    /// What it asked for, while it is starting.
    pub request: Option<A>,
    /// What its earlier incarnations needed, and while it is starting, its siblings.
    pub usual: Option<A>,
    /// How much the node's jobs take, if it is new enough to be one.
    pub job: Option<A>,
    /// How far it or an earlier incarnation has leaked. The pool's history shows that as a peak.
    pub leaked: A,
}

#[derive(Clone, Copy)]
pub struct Limit<A> {
    /// The index in the history of the cgroup that has the limit.
    pub on: usize,
    /// How much more it lets its cgroups take of what the pool has spare.
    pub room: A,
    /// How much of the pool's overflow they can take besides.
    pub overflow: A,
    /// It slows them to a crawl, and does not end them.
    pub is_throttle: bool,
}

impl<'a, A: Amount> Pool<'a, A> {
    pub fn headroom(&self) -> A {
        self.spare + self.overflow.amount
    }

    /// The cgroups that must draw on it, each with its index in the history.
    pub fn members(&self) -> impl Iterator<Item = (usize, &'a CgroupHistory)> {
        self.history.subtree(self.top).filter(|(_, cgroup)| match self.scope {
            Scope::Numa(nodes) => cgroup.last.numa_nodes.is_some_and(|own| own & !nodes == 0),
            _ => true,
        })
    }

    /// Whether the node, its daemons or its pods depend on it. A user's full slice says nothing of
    /// the node.
    pub fn is_vital(&self) -> bool {
        let is_vital = |it: &CgroupHistory| {
            it.daemon().is_some()
                || it.workload().pod.is_some()
                || matches!(it.last.info.role, Role::Pod | Role::PodGroup)
        };
        self.scope == Scope::Node || self.members().any(|(_, cgroup)| is_vital(cgroup))
    }

    pub fn consumers(&self) -> Vec<Consumer<'a, A>> {
        (self.consumers)(self)
    }

    /// Of the limits between a cgroup and the top of the pool, the one with the least room.
    /// `limit` takes the index of a cgroup that may have one.
    pub fn tightest_limit(
        &self,
        index: usize,
        limit: impl Fn(usize) -> Option<Limit<A>>,
    ) -> Option<Limit<A>> {
        let inside = self.history.ancestors(index).take_while(|&(on, _)| on != self.top);
        inside.filter_map(|(on, _)| limit(on)).min_by_key(|limit| limit.room)
    }
}

impl Pool<'_, Bytes> {
    /// Whether workloads have just given up much of it, which the kernel may still be freeing.
    pub fn is_freeing(&self) -> bool {
        self.history.just_released() > self.capacity * NOTABLE_RELEASE
    }
}

impl<'a, A: Default> Consumer<'a, A> {
    /// One that is starting, and has no limit.
    pub fn new(cgroup: &'a CgroupHistory, used: &'a Series<A>) -> Self {
        let (set_aside, is_established, start_up, precedent, limit, overflow_allowed) =
            Default::default();
        Self {
            cgroup,
            set_aside,
            used,
            is_established,
            start_up,
            precedent,
            limit,
            overflow_allowed,
        }
    }
}
