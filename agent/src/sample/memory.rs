//! Memory by what the kernel can do with it, for the node and for a cgroup.

use minicbor::{Decode, Encode};

use super::units::Bytes;

/// The memory of the node, or of one NUMA node. `total` is the sum of `free`, `shrinkable`,
/// `set_aside`, and the `cache` and `pinned()` of `breakdown`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Memory {
    /// MemTotal, plus what a balloon has taken off it while the agent watched.
    #[n(0)]
    pub total: Bytes,
    #[n(1)]
    pub free: Bytes,
    /// The part of free memory that the kernel keeps from user space.
    #[n(2)]
    pub reserve: Option<Bytes>,
    /// Kernel caches that shrink on demand: slab, the ZFS ARC, and a GPU driver's freed pages.
    #[n(3)]
    pub shrinkable: Bytes,
    /// The RAM that filling the free swap would give back. zram and zswap keep a part in RAM.
    #[n(4)]
    pub swap_free: Bytes,
    #[n(5)]
    pub breakdown: MemoryBreakdown,
    #[cbor(n(6), default)]
    pub set_aside: SetAside,
    /// `vm.swappiness`.
    #[n(7)]
    pub swappiness: Option<u8>,
    /// Reclaim uses the multi-generational LRU, where `read()` does not make a page active.
    #[cbor(n(8), default)]
    pub is_mglru: bool,
}

/// Memory that was taken on purpose, that reclaim cannot free, and that is no workload's heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct SetAside {
    /// The hugetlb pools, whether their pages are in use or not.
    #[n(0)]
    pub huge_pages: Bytes,
    /// What the hypervisor has taken back.
    #[n(1)]
    pub balloon: Bytes,
    /// What a driver holds and meminfo names, such as GPUActive.
    #[n(2)]
    pub driver: Bytes,
}

impl SetAside {
    pub fn total(&self) -> Bytes {
        self.huge_pages + self.balloon + self.driver
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct NumaNode {
    #[n(0)]
    pub id: u8,
    /// Swap belongs to the whole machine, so here it is zero.
    #[n(1)]
    pub memory: Memory,
}

/// An active swap area.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct SwapDevice {
    /// The whole disks that it lies on. Empty for zram, and where that cannot be told.
    #[cbor(n(0), decode_with = "crate::sample::cbor::few")]
    pub disks: Vec<String>,
    /// As `/proc/swaps` has it.
    #[n(1)]
    pub free: Bytes,
    /// The share of a swapped page that stays in RAM, compressed. It is 0 for a plain disk.
    #[n(2)]
    pub stays_in_ram: f32,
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
    /// From a swap device or from zswap.
    #[n(2)]
    pub swapped_in: Option<Bytes>,
    #[n(3)]
    pub oom_kills: Option<u64>,
    /// To a swap device or to zswap.
    #[n(4)]
    pub swapped_out: Option<Bytes>,
}

/// Memory by kind. `mapped`, `active` and `dirty` are overlapping parts of `cache`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct MemoryBreakdown {
    /// Anonymous and locked memory.
    #[n(0)]
    pub anon: Bytes,
    /// tmpfs, ramfs and shared memory.
    #[n(1)]
    pub shmem: Bytes,
    /// Kernel memory that reclaim cannot free.
    #[n(2)]
    pub kernel: Bytes,
    /// In swap and no longer in RAM, at its size before any compression.
    #[n(3)]
    pub swapped: Bytes,
    /// File pages that reclaim can evict.
    #[n(4)]
    pub cache: Bytes,
    /// The part of `cache` that processes have mapped, such as their code.
    #[n(5)]
    pub mapped: Bytes,
    #[n(6)]
    pub active: Bytes,
    /// Not yet written to its disk.
    #[cbor(n(7), default)]
    pub dirty: Bytes,
    /// The RAM that zswap, or for the node also zram, takes to store `swapped` pages.
    #[cbor(n(8), default)]
    pub compressed: Bytes,
    /// An estimate of the part of `shmem` that processes have mapped, as they do shared anonymous
    /// memory and System V segments. The rest is files in tmpfs.
    #[cbor(n(9), default)]
    pub shmem_mapped: Bytes,
    /// hugetlb pages that count towards a cgroup's usage and limit. They come out of the node's
    /// `SetAside::huge_pages`, so they are in neither `pinned()` nor `held()`. Zero for the node.
    #[cbor(n(10), default)]
    pub huge_pages: Bytes,
}

impl MemoryBreakdown {
    /// What occupies RAM and cannot be dropped.
    pub fn pinned(&self) -> Bytes {
        self.anon + self.shmem + self.kernel + self.compressed
    }

    /// What only its owner can give back. Swapping it out does not change it.
    pub fn held(&self) -> Bytes {
        self.anon + self.shmem + self.kernel + self.swapped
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
            compressed: rest.compressed * fit,
            shmem_mapped: rest.shmem_mapped.min(rest.shmem * fit),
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
            compressed: join(self.compressed, other.compressed),
            shmem_mapped: join(self.shmem_mapped, other.shmem_mapped),
            huge_pages: join(self.huge_pages, other.huge_pages),
        }
    }
}
