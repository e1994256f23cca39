//! Estimates how much of a cgroup's page cache is in use.
//!
//! The kernel's active list and mapped pages are a first estimate, and often too high. Cache
//! that reclaim takes from them without causing refaults shows by how much.

use crate::sample::{MemoryBreakdown, units::Bytes};

/// For each byte that reclaim took without a refault, this many are taken to be cold, and each
/// refaulted byte takes back as many. A guess, checked on the lab's `cold-index`.
const COLD_PER_EVICTED: f64 = 4.0;

/// Under the multi-generational LRU, this much of a cgroup's cache is taken to be in use. A guess,
/// checked on the lab's `read-hot-cache` and on its scenarios with cold cache.
const UNSEEN_ACTIVE: Bytes = Bytes::mib(64);

/// The multi-generational LRU leaves pages that are in use through `read()` on the inactive list,
/// and no file says how many they are. Taking some as active lets reclaim put them to the test.
pub(super) fn active_under_mglru(own: &MemoryBreakdown) -> Bytes {
    own.active.max(own.cache.min(UNSEEN_ACTIVE))
}

/// Cache that looked to be in use, that reclaim took, and that nobody asked for again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ColdCache {
    pub active: Bytes,
    pub mapped: Bytes,
}

impl ColdCache {
    /// `evicted` is how much of its cache reclaim took between the two readings.
    pub(super) fn record(
        &mut self,
        before: &MemoryBreakdown,
        now: &MemoryBreakdown,
        evicted: Bytes,
        refaulted: Bytes,
    ) {
        let wanted_back = refaulted * COLD_PER_EVICTED;
        // A program that streams files refills the active list with pages as cold as those that
        // went, so new active pages do not lower the estimate. Newly mapped pages do: they are
        // often code that has just started.
        let active = (before.active - now.active).min(evicted);
        self.active = (self.active + active - wanted_back).min(now.active);
        let mapped = (before.mapped - now.mapped).min(evicted);
        self.mapped = self.mapped + mapped - (now.mapped - before.mapped) - wanted_back;
    }

    /// The part of the cache that is expected to be in use.
    pub(super) fn hot(&self, own: &MemoryBreakdown) -> Bytes {
        let active = own.active - self.active * COLD_PER_EVICTED;
        let mapped = own.mapped - self.mapped * COLD_PER_EVICTED;
        active.max(mapped).min(own.cache)
    }
}
