//! Memory by what the kernel can do with it, for the node and for a cgroup.

use minicbor::{Decode, Encode};

use super::units::Bytes;

/// The node's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Memory {
    #[n(0)]
    pub total: Bytes,
    #[n(1)]
    pub free: Bytes,
    /// The part of free memory that the kernel keeps from user space.
    #[n(2)]
    pub reserve: Option<Bytes>,
    /// Kernel caches that shrink on demand: slab, and the ZFS ARC.
    #[n(3)]
    pub shrinkable: Bytes,
    #[n(4)]
    pub swap_free: Bytes,
    #[n(5)]
    pub breakdown: MemoryBreakdown,
}

/// Node-wide totals since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Paging {
    /// Reclaimed because the node was short. Reclaim at a limit is not in it.
    #[n(0)]
    pub reclaimed: Option<Bytes>,
    /// File pages read again soon after their eviction.
    #[n(1)]
    pub refaulted: Option<Bytes>,
    #[n(2)]
    pub swapped_in: Option<Bytes>,
    #[n(3)]
    pub oom_kills: Option<u64>,
}

/// Memory by kind. `mapped`, `active` and `dirty` are overlapping parts of `cache`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct MemoryBreakdown {
    /// Anonymous and locked memory.
    #[n(0)]
    pub anon: Bytes,
    /// tmpfs and shared memory.
    #[n(1)]
    pub shmem: Bytes,
    /// Kernel memory that reclaim cannot free.
    #[n(2)]
    pub kernel: Bytes,
    #[n(3)]
    pub swapped: Bytes,
    /// File pages that reclaim can evict.
    #[n(4)]
    pub cache: Bytes,
    #[n(5)]
    pub mapped: Bytes,
    #[n(6)]
    pub active: Bytes,
    /// Not yet written to its disk.
    #[cbor(n(7), default)]
    pub dirty: Bytes,
}

impl MemoryBreakdown {
    /// What occupies RAM and cannot be dropped.
    pub fn pinned(&self) -> Bytes {
        self.anon + self.shmem + self.kernel
    }

    /// What only its owner can give back. Swapping it out does not change it.
    pub fn held(&self) -> Bytes {
        self.pinned() + self.swapped
    }

    /// The cache that is probably in use: what is mapped or on the active list, whichever is more.
    pub fn warm(&self) -> Bytes {
        self.mapped.max(self.active).min(self.cache)
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    /// A cgroup's figures less those of its `children`, capped at the `usage` of RAM that it has
    /// outside them. The children were read at other moments, and without the cap their growth
    /// since then would count as the parent's.
    pub fn outside(self, children: Self, usage: Bytes) -> Self {
        let rest = self.zip(children, |a, b| a - b);
        let fit = usage.min(rest.pinned()).share_of(rest.pinned());
        Self {
            anon: rest.anon * fit,
            shmem: rest.shmem * fit,
            kernel: rest.kernel * fit,
            cache: rest.cache.min(usage),
            ..rest
        }
    }

    fn zip(self, other: Self, join: impl Fn(Bytes, Bytes) -> Bytes) -> Self {
        Self {
            anon: join(self.anon, other.anon),
            shmem: join(self.shmem, other.shmem),
            kernel: join(self.kernel, other.kernel),
            swapped: join(self.swapped, other.swapped),
            cache: join(self.cache, other.cache),
            mapped: join(self.mapped, other.mapped),
            active: join(self.active, other.active),
            dirty: join(self.dirty, other.dirty),
        }
    }
}
