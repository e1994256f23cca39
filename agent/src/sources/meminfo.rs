//! Puts each line of meminfo, the node's or a NUMA node's, in its class.
//!
//! What the kernel holds is found by subtraction, because drivers and sockets take memory that no
//! line shows. Pools that are not the kernel's own use are then moved out of that remainder.

use super::{file::values_of, user_memory::UserMemory};
use crate::sample::{Memory, SetAside, units::Bytes};

/// What other files say of memory that meminfo shows as used by nobody.
#[derive(Clone, Copy, Default)]
pub struct Unlisted {
    /// Free pages on the per-CPU lists. From 5.14 they come and go by the tens of MiB.
    pub per_cpu_free: Bytes,
    /// All hugetlb pools, for a meminfo that does not sum them up itself.
    pub huge_pages: Bytes,
    /// The part of a balloon that may still be in MemTotal.
    pub balloon: Bytes,
    pub zram: Bytes,
    /// The part of the ZFS ARC that shrinks on demand.
    pub spare_arc: Bytes,
}

/// `None` without the totals or the file lists. `breakdown.mapped` still includes mapped shmem.
pub fn parse(text: &str, unlisted: Unlisted) -> Option<Memory> {
    let [
        total,
        free,
        active_file,
        inactive_file,
        anon,
        cached,
        file_pages,
        shmem,
        unevictable,
        hugetlb,
    ] = sizes(
        text,
        [
            "MemTotal",
            "MemFree",
            "Active(file)",
            "Inactive(file)",
            "AnonPages",
            "Cached",
            "FilePages",
            "Shmem",
            "Unevictable",
            "Hugetlb",
        ],
    );
    // A kernel leaves these out when it is too old for them, or built without the feature.
    let [
        buffers,
        mapped,
        dirty,
        writeback,
        active_anon,
        inactive_anon,
        swap_total,
        swap_free,
        swap_cached,
        zswap,
    ] = sizes(
        text,
        [
            "Buffers",
            "Mapped",
            "Dirty",
            "Writeback",
            "Active(anon)",
            "Inactive(anon)",
            "SwapTotal",
            "SwapFree",
            "SwapCached",
            "Zswap",
        ],
    )
    .map(Option::unwrap_or_default);
    let [
        reclaimable,
        slab_reclaimable,
        slab_held,
        stacks,
        tables,
        other_tables,
        per_cpu,
        corrupted,
        gpu_active,
        gpu_freed,
    ] = sizes(
        text,
        [
            "KReclaimable",
            "SReclaimable",
            "SUnreclaim",
            "KernelStack",
            "PageTables",
            "SecPageTables",
            "Percpu",
            "HardwareCorrupted",
            "GPUActive",
            "GPUReclaim",
        ],
    )
    .map(Option::unwrap_or_default);

    let (total, free) = (total?, free?);
    let user = UserMemory {
        anon: anon.unwrap_or_default(),
        // A NUMA node has `FilePages`, which unlike `Cached` includes buffers and the swap cache.
        file: cached.map(|cached| cached + buffers).or(file_pages.map(|all| all - swap_cached)),
        shmem: Some(shmem.unwrap_or_default()),
        mapped,
        dirty: dirty + writeback,
        active_file: active_file?,
        inactive_file: inactive_file?,
        anon_lists: active_anon + inactive_anon,
        unevictable,
    };
    let mut breakdown = user.breakdown();
    let slab = reclaimable.max(slab_reclaimable);
    let used = total - free - breakdown.cache - slab;
    breakdown.shmem = breakdown.shmem.min(used);
    breakdown.anon = anon.map_or(used, |_| breakdown.anon).min(used - breakdown.shmem);
    breakdown.swapped = swap_total - swap_free - swap_cached;

    // Some drivers count more than they have, so no pool may exceed what is still unexplained.
    // The exact figures come first.
    let named = slab_held + stacks + tables + other_tables + per_cpu;
    let mut kernel = used - breakdown.shmem - breakdown.anon;
    let mut take = |pool: Bytes, leaving: Bytes| {
        let taken = if pool > total { Bytes::ZERO } else { pool.min(kernel - leaving) };
        kernel = kernel - taken;
        taken
    };
    let huge_pages = take(hugetlb.unwrap_or(unlisted.huge_pages), named);
    let corrupted = take(corrupted, named);
    let per_cpu_free = take(unlisted.per_cpu_free, named);
    breakdown.compressed = take(zswap + unlisted.zram, named);
    // A part of the ARC is slab.
    let arc = take(unlisted.spare_arc, named - slab_held);
    let (balloon, driver) = (take(unlisted.balloon, named), take(gpu_active, named));
    let gpu_freed = take(gpu_freed, named);
    breakdown.kernel = kernel;
    Some(Memory {
        total: total - corrupted,
        free: free + per_cpu_free,
        shrinkable: slab + arc + gpu_freed,
        swap_free,
        breakdown,
        set_aside: SetAside { huge_pages, balloon, driver },
        ..Memory::default()
    })
}

/// The values of lines that are in KiB.
pub fn sizes<const N: usize>(text: &str, keys: [&str; N]) -> [Option<Bytes>; N] {
    values_of(text, keys).map(|kib| kib.map(Bytes::kib))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Of 1000 kB, 300 are the kernel's, and 50 of those are named.
    const MEMINFO: &str = "MemTotal: 1000 kB\nMemFree: 100 kB\nActive(file): 200 kB\n\
        Inactive(file): 50 kB\nAnonPages: 300 kB\nShmem: 40 kB\nMapped: 140 kB\nSUnreclaim: 50 kB\n\
        SReclaimable: 10 kB\nSwapTotal: 80 kB\nSwapFree: 60 kB\nSwapCached: 5 kB\n";

    /// In kB: anon, kernel, shrinkable, set aside, compressed, and the total.
    fn classes(more: &str) -> [u64; 6] {
        let it = parse(&format!("{MEMINFO}{more}"), Unlisted::default()).unwrap();
        let own = it.breakdown;
        assert_eq!(own.swapped, Bytes::kib(15));
        [own.anon, own.kernel, it.shrinkable, it.set_aside.total(), own.compressed, it.total]
            .map(|bytes| bytes.0 / 1024)
    }

    #[test]
    fn each_line_is_counted_in_its_class() {
        for (lines, expected) in [
            ("", [300, 300, 10, 0, 0, 1000]),
            ("CmaTotal: 0 kB\nCmaFree: 90 kB\nUnaccepted: 9 kB\n", [300, 300, 10, 0, 0, 1000]),
            ("Hugetlb: 200 kB\n", [300, 100, 10, 200, 0, 1000]),
            ("GPUActive: 70 kB\nGPUReclaim: 100 kB\n", [300, 130, 110, 70, 0, 1000]),
            ("KReclaimable: 30 kB\n", [300, 280, 30, 0, 0, 1000]),
            ("Zswap: 8 kB\nZswapped: 15 kB\n", [300, 292, 10, 0, 8, 1000]),
            ("HardwareCorrupted: 4 kB\n", [300, 296, 10, 0, 0, 996]),
            // Locked files, and then MADV_FREE.
            ("Cached: 350 kB\nUnevictable: 60 kB\n", [360, 240, 10, 0, 0, 1000]),
            ("Cached: 240 kB\nBuffers: 10 kB\n", [260, 340, 10, 0, 0, 1000]),
        ] {
            assert_eq!(classes(lines), expected, "{lines}");
        }
    }

    #[test]
    fn no_pool_exceeds_what_is_unexplained() {
        assert_eq!(classes("GPUReclaim: 900 kB\n"), [300, 50, 260, 0, 0, 1000]);
        assert_eq!(classes("GPUReclaim: 9000 kB\n"), classes(""));
    }

    #[test]
    fn meminfo_without_the_cache_is_unknown() {
        assert_eq!(parse("MemTotal: 1000 kB\nMemFree: 100 kB\n", Unlisted::default()), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_classes_add_up_to_the_total(kib in prop::array::uniform16(0..1000u64), rest in 0..9000u64) {
            let keys = "MemFree Active(file) Inactive(file) KReclaimable AnonPages Cached Shmem Mapped \
                Unevictable Active(anon) Hugetlb Zswap GPUActive GPUReclaim HardwareCorrupted SUnreclaim";
            let lines = keys.split(' ').zip(kib).map(|(key, kib)| format!("{key}: {kib} kB\n"));
            let total = kib[..4].iter().sum::<u64>() + rest;
            let text = format!("MemTotal: {total} kB\n{}", lines.collect::<String>());
            let it = parse(&text, Unlisted::default()).unwrap();
            let used = it.breakdown.pinned() + it.breakdown.cache + it.set_aside.total();
            prop_assert_eq!(it.free + it.shrinkable + used, it.total);
        }
    }
}
