//! Memory that workloads share, and how much of it is left.

use std::sync::Arc;

use crate::{
    detectors::blame::rank,
    history::{History, Horizon},
    sample::{Role, Workload, units::Bytes},
};

/// Less reclaim a second than this is housekeeping.
const LEAST_RECLAIM: Bytes = Bytes::kib(128);

/// A workload that is stalled for less of its time is not harmed.
const HARMED: f64 = 0.1;

/// The node, or a limit that pods share. Each is a cliff.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    /// The part at its top.
    pub top: usize,
    pub capacity: Bytes,
    /// Free memory and cold cache: what can go before anyone's working set does.
    pub spare: Bytes,
    /// `spare`, and the swap that is free.
    pub headroom: Bytes,
    /// The headroom if all cache that has not yet caused refaults turns out cold.
    pub best_case: Bytes,
    /// Reclaim is at work in it.
    pub is_short: bool,
}

impl Pool {
    /// The node comes first.
    pub fn all(history: &History) -> impl Iterator<Item = Self> {
        let swap_free = history.memory.map_or(Bytes::ZERO, |memory| memory.swap_free);
        history.cgroups.iter().enumerate().filter_map(move |(top, part)| {
            let (capacity, free, reserve, cache, shrinkable, is_short);
            if top == 0 {
                let memory = history.memory?;
                (capacity, free, cache) = (memory.total, memory.free, memory.breakdown.cache);
                (reserve, shrinkable) = (memory.reserve.unwrap_or_default(), memory.shrinkable);
                is_short = history.reclaim.over(Horizon::Now) > LEAST_RECLAIM.0 as f64;
            } else {
                capacity = part.cgroup.limit.filter(|_| part.cgroup.info.role == Role::PodGroup)?;
                let (usage, breakdown) = (part.cgroup.usage?, part.subtree.breakdown);
                (free, cache) = (capacity - usage, breakdown.cache.min(usage - breakdown.pinned()));
                (reserve, shrinkable) = (Bytes::ZERO, usage - breakdown.pinned() - cache);
                is_short = usage >= capacity * 0.97;
            }
            // As in MemAvailable, only half of the kernel's caches is counted on.
            let spare = free + (cache - part.subtree.hot) + shrinkable * 0.5 - reserve;
            let best_case = (free + (cache - part.subtree.proven_hot) + shrinkable - reserve)
                .max(spare)
                + swap_free;
            Some(Self { top, capacity, spare, headroom: spare + swap_free, best_case, is_short })
        })
    }

    pub fn is_node(&self) -> bool {
        self.top == 0
    }

    /// As it is for workloads that may use only so much of the free swap.
    pub fn with_swap(self, usable: Bytes) -> Self {
        let barred = self.headroom - self.spare - usable;
        Self { headroom: self.headroom - barred, best_case: self.best_case - barred, ..self }
    }

    /// What it is called in a sentence.
    pub fn name(&self, history: &History) -> String {
        match self.is_node() {
            true => "the node".to_owned(),
            false => {
                format!("the pods' shared limit on {}", history.cgroups[self.top].workload().cgroup)
            }
        }
    }

    /// The workloads that stall because the pool is short, the worst first.
    pub fn harmed(&self, history: &History, horizon: Horizon) -> Vec<(Arc<Workload>, f64)> {
        if !self.is_short {
            return Vec::new();
        }
        // The root's stalls are mostly the kernel's own, such as kswapd's.
        let stalled =
            history.subtree(self.top).filter(|&(index, part)| index > 0 && !part.is_idle());
        // A shared limit that is full of cache has busy readers wait in reclaim all day,
        // and no figure tells how much of what it reclaims comes back.
        let innocent = stalled.filter(|&(index, part)| {
            !is_at_own_limit(history, index) && (self.is_node() || part.is_paging_in())
        });
        let mut harmed = rank(innocent.map(|(_, part)| (part, part.memory_stalled.over(horizon))));
        harmed.retain(|(_, stalled)| *stalled >= HARMED);
        harmed
    }
}

/// Stalls at a workload's own limit are its own trouble.
pub fn is_at_own_limit(history: &History, index: usize) -> bool {
    history.lineage(index).any(|(_, part)| {
        part.has_private_limit() && part.cgroup.usage >= part.cgroup.limit.map(|limit| limit * 0.95)
    })
}
