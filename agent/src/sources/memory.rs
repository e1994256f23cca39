//! The node's memory, from meminfo and zoneinfo.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    file::{Directory, fields, pages, values_of},
    zram,
};
use crate::sample::{
    Memory, MemoryBreakdown,
    units::{Bytes, Uptime},
};

/// zoneinfo has lines for every CPU. So many bytes of it are read a second.
const ZONEINFO_PACE: usize = 8192;

pub struct MemoryReader {
    sys_block: PathBuf,
    zones: Zones,
    zones_due: Uptime,
}

#[derive(Clone, Copy, Default)]
struct Zones {
    reserve: Option<Bytes>,
    /// Free pages on the per-CPU lists, which MemFree leaves out. From 5.14 they come
    /// and go by the tens of MiB.
    listed: Bytes,
}

impl MemoryReader {
    pub fn new(host_root: &Path) -> Self {
        let (zones, zones_due) = Default::default();
        Self { sys_block: host_root.join("sys/block"), zones, zones_due }
    }

    pub fn read(&mut self, proc: &Directory, now: Uptime) -> Result<Memory> {
        if now >= self.zones_due {
            let text = proc.text("zoneinfo").unwrap_or_default();
            let listed =
                fields(&text).filter(|(key, _)| *key == "count").map(|(_, count)| pages(count));
            self.zones = Zones { reserve: reserve(&text), listed: listed.sum() };
            self.zones_due = Uptime(now.0 + (1000 * text.len() / ZONEINFO_PACE) as u64);
        }
        let arc = proc.text("spl/kstat/zfs/arcstats").map_or(Bytes::ZERO, |text| spare_arc(&text));
        let mut memory = meminfo(&proc.read("meminfo")?, arc).with_context(|| {
            format!("{}/meminfo lacks the totals or the file cache", proc.path().display())
        })?;
        let listed = self.zones.listed.min(memory.breakdown.kernel);
        (memory.free, memory.breakdown.kernel) =
            (memory.free + listed, memory.breakdown.kernel - listed);
        if memory.swap_free + memory.breakdown.swapped > Bytes::ZERO {
            zram::correct(&mut memory, &proc.text("swaps").unwrap_or_default(), &self.sys_block);
        }
        Ok(Memory { reserve: self.zones.reserve, ..memory })
    }
}

fn meminfo(text: &str, arc: Bytes) -> Option<Memory> {
    let required = ["MemTotal", "MemFree", "Active(file)", "Inactive(file)"];
    let [total, free, active, inactive] = values_of(text, required).map(|kib| kib.map(Bytes::kib));
    let (total, free, active, inactive) = (total?, free?, active?, inactive?);
    // A kernel leaves these out when it is built without the feature.
    let optional =
        ["AnonPages", "Shmem", "Mapped", "SReclaimable", "SwapTotal", "SwapFree", "SwapCached"];
    let [anon, shmem, mapped, slab, swap_total, swap_free, swap_cached] =
        values_of(text, optional).map(|kib| Bytes::kib(kib.unwrap_or(0)));

    let cache = active + inactive;
    let dirty = values_of(text, ["Dirty", "Writeback"]).into_iter().flatten().map(Bytes::kib).sum();
    let shrinkable = slab + arc;
    // By subtraction, because drivers and huge pages take memory that no line shows.
    let pinned = total - free - cache - shrinkable;
    let breakdown = MemoryBreakdown {
        anon: anon.min(pinned - shmem),
        shmem,
        kernel: pinned - shmem - anon,
        swapped: swap_total - swap_free - swap_cached,
        cache,
        mapped: mapped - shmem,
        active,
        dirty,
        ..MemoryBreakdown::default()
    };
    Some(Memory {
        total,
        free,
        reserve: None,
        shrinkable,
        swap_free,
        breakdown,
        ..Memory::default()
    })
}

/// The ARC counts as used in meminfo, yet shrinks to its minimum on demand.
fn spare_arc(arcstats: &str) -> Bytes {
    let value = |key| {
        let line = arcstats.lines().find(|line| line.split(' ').next() == Some(key))?;
        line.rsplit(' ').next()?.parse().ok().map(Bytes)
    };
    value("size").zip(value("c_min")).map_or(Bytes::ZERO, |(size, least)| size - least)
}

/// As the kernel sums `totalreserve_pages`: each zone's high watermark, and what
/// it protects from allocations that could have used a higher zone.
fn reserve(zoneinfo: &str) -> Option<Bytes> {
    let zones = zoneinfo.split("Node ").filter_map(|zone| {
        // The per-CPU lists that follow have a `high` of their own.
        let zone = zone.split("pagesets").next()?;
        let [high, boost, managed] = values_of(zone, ["high", "boost", "managed"]);
        let protection = zone
            .split_once("protection: (")
            .and_then(|(_, rest)| rest.split(')').next())
            .and_then(|list| list.split(", ").filter_map(|count| count.parse().ok()).max());
        let kept = high?.saturating_sub(boost.unwrap_or(0)).saturating_add(protection.unwrap_or(0));
        Some(pages(kept.min(managed.unwrap_or(u64::MAX))))
    });
    zones.reduce(|a, b| a + b)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MEMINFO: &str = "MemTotal: 1000 kB\nMemFree: 100 kB\nActive(file): 200 kB\n\
        Inactive(file): 50 kB\nAnonPages: 300 kB\nShmem: 40 kB\nMapped: 140 kB\n\
        SReclaimable: 10 kB\nSwapTotal: 80 kB\nSwapFree: 60 kB\nSwapCached: 5 kB\n";

    #[test]
    fn memory_that_no_line_shows_counts_as_the_kernels() {
        let breakdown = meminfo(MEMINFO, Bytes::ZERO).unwrap().breakdown;
        assert_eq!(breakdown.pinned(), Bytes::kib(640));
        assert_eq!(breakdown.kernel, Bytes::kib(300));
        assert_eq!(breakdown.swapped, Bytes::kib(15));
        assert_eq!(breakdown.mapped, Bytes::kib(100));
    }

    #[test]
    fn the_arc_above_its_minimum_is_not_held() {
        let arc = spare_arc("name type data\nc_min    4    102400\nsize     4    307200\n");
        assert_eq!(meminfo(MEMINFO, arc).unwrap().breakdown.kernel, Bytes::kib(100));
    }

    #[test]
    fn meminfo_without_the_cache_is_unknown() {
        assert_eq!(meminfo("MemTotal: 1000 kB\nMemFree: 100 kB\n", Bytes::ZERO), None);
    }

    #[test]
    fn the_reserve_is_watermarks_and_protection_within_each_zone() {
        let zoneinfo = "Node 0, zone DMA\n pages free 30\n high 7\n managed 40\n \
            protection: (0, 300, 500)\n pagesets\n high: 99\n\
            Node 0, zone Normal\n boost 20\n high 120\n managed 9000\n \
            protection: (0, 0, 0)\n pagesets\n high: 99\n";
        assert_eq!(reserve(zoneinfo), Some(pages(40 + 100)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn holdings_never_exceed_what_is_in_use(kib in prop::array::uniform5(any::<u64>())) {
            let [total, free, active, inactive, anon] = kib;
            let text = format!("MemTotal: {total} kB\nMemFree: {free} kB\nActive(file): {active} kB\n\
                Inactive(file): {inactive} kB\nAnonPages: {anon} kB\n");
            let memory = meminfo(&text, Bytes::ZERO).unwrap();
            prop_assert!(memory.breakdown.pinned() <= memory.total - memory.free);
        }
    }
}
