//! The node's memory: meminfo, and the files that explain what meminfo leaves out.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{
    block_devices::Topology,
    file::{Directory, pages, values_of},
    meminfo::{self, Unlisted},
    numa::{NumaReader, huge_pages},
    swap::{SwapReader, Swaps},
    user_memory::MappedShmem,
    zones::Zones,
};
use crate::sample::{
    Memory, NumaNode, SwapDevice,
    units::{Bytes, Uptime},
};

/// zoneinfo has lines for every CPU, so it is read the less often the longer it is: so many bytes
/// a second. A guess.
const ZONEINFO_BYTES_PER_SECOND: usize = 8192;

/// A healthy ZFS ARC passes its maximum by less than this factor, while its eviction catches up.
/// A guess.
const ARC_OVERSHOOT: f64 = 1.1;

/// The bit of `lru_gen/enabled` that is the main switch of the multi-generational LRU.
const MGLRU_SWITCH: u16 = 1;

pub struct MemoryReader {
    proc: Arc<Directory>,
    huge_page_pools: PathBuf,
    mglru_switch: PathBuf,
    is_mglru: bool,
    zones: Zones,
    zones_due: Uptime,
    swaps: SwapReader,
    numa: NumaReader,
    mapped_shmem: MappedShmem,
    /// The highest MemTotal so far.
    highest_total: Bytes,
}

pub struct Reading {
    pub memory: Memory,
    pub swaps: Vec<SwapDevice>,
    pub numa: Vec<NumaNode>,
}

impl MemoryReader {
    pub fn new(host_root: &Path, proc: Arc<Directory>, numa: NumaReader) -> Result<Self> {
        Ok(Self {
            swaps: SwapReader::new(host_root, proc.clone())?,
            proc,
            huge_page_pools: host_root.join("sys/kernel/mm/hugepages"),
            mglru_switch: host_root.join("sys/kernel/mm/lru_gen/enabled"),
            is_mglru: false,
            zones: Zones::default(),
            zones_due: Uptime::default(),
            numa,
            mapped_shmem: MappedShmem::default(),
            highest_total: Bytes::ZERO,
        })
    }

    pub fn read(&mut self, vmstat: &str, topology: &Topology, now: Uptime) -> Result<Reading> {
        if now >= self.zones_due {
            let text = self.proc.text("zoneinfo").unwrap_or_default();
            self.zones = Zones::parse(&text);
            self.zones_due = Uptime(now.0 + (1000 * text.len() / ZONEINFO_BYTES_PER_SECOND) as u64);
            self.is_mglru =
                is_mglru(&std::fs::read_to_string(&self.mglru_switch).unwrap_or_default());
        }
        let text = self.proc.read("meminfo")?;
        let [total, swap_total, balloon, hugetlb, huge_page_size] =
            meminfo::sizes(&text, ["MemTotal", "SwapTotal", "Balloon", "Hugetlb", "Hugepagesize"]);
        let swaps = match swap_total > Some(Bytes::ZERO) {
            true => self.swaps.read(&text, topology),
            false => Swaps::default(),
        };

        // Most balloon drivers take their pages off MemTotal, and some leave them in it as used.
        // Adding back what MemTotal has lost makes both look like a consumer that grows.
        let balloon = balloon.unwrap_or_else(|| balloon_in(vmstat));
        let total = total.unwrap_or_default();
        self.highest_total = self.highest_total.max(total);
        let off_the_total = balloon.min(self.highest_total - total);

        let zones = self.zones.of_machine();
        let mut unlisted = Unlisted {
            per_cpu_free: zones.per_cpu_free,
            balloon: if off_the_total > Bytes::ZERO { Bytes::ZERO } else { balloon },
            zram: swaps.zram,
            spare_arc: self
                .proc
                .text("spl/kstat/zfs/arcstats")
                .map_or(Bytes::ZERO, |text| spare_arc(&text)),
            huge_pages: Bytes::ZERO,
        };
        if let (None, Some(size)) = (hugetlb, huge_page_size) {
            // An old meminfo counts only the pages of the default size.
            let [count] = values_of(&text, ["HugePages_Total"]);
            let of_default_size = Bytes(size.0.saturating_mul(count.unwrap_or(0)));
            unlisted.huge_pages = huge_pages(&self.huge_page_pools).max(of_default_size);
        }
        let mut memory = meminfo::parse(&text, unlisted).with_context(|| {
            format!("{}/meminfo lacks the totals or the file cache", self.proc.path().display())
        })?;
        memory.total += off_the_total;
        memory.set_aside.balloon += off_the_total;
        memory.reserve = zones.reserve;
        memory.swap_free = memory.swap_free - swaps.would_stay_in_ram();
        memory.swappiness = self.proc.number("sys/vm/swappiness").and_then(|it| it.try_into().ok());
        memory.is_mglru = self.is_mglru;
        self.mapped_shmem.split(&mut memory.breakdown);
        Ok(Reading { memory, swaps: swaps.devices, numa: self.numa.read(&memory, &self.zones) })
    }
}

/// The file holds a mask such as `0x0007`.
fn is_mglru(enabled: &str) -> bool {
    u16::from_str_radix(enabled.trim().trim_start_matches("0x"), 16)
        .is_ok_and(|mask| mask & MGLRU_SWITCH != 0)
}

/// The size of a virtio or VMware balloon, on a kernel whose meminfo has no line for it.
fn balloon_in(vmstat: &str) -> Bytes {
    let from_there = vmstat.find("balloon_inflate").map_or("", |start| &vmstat[start..]);
    let [inflated, deflated] = values_of(from_there, ["balloon_inflate", "balloon_deflate"]);
    pages(inflated.unwrap_or(0)) - pages(deflated.unwrap_or(0))
}

/// The ARC counts as used in meminfo, yet shrinks to its minimum on demand. One that is well past
/// its maximum has evicted all that it can, so none of it is spare.
fn spare_arc(arcstats: &str) -> Bytes {
    let value = |key| {
        let line = arcstats.lines().find(|line| line.split(' ').next() == Some(key))?;
        line.rsplit(' ').next()?.parse().ok().map(Bytes)
    };
    let size =
        value("size").filter(|&size| value("c_max").is_none_or(|it| size <= it * ARC_OVERSHOOT));
    size.zip(value("c_min")).map_or(Bytes::ZERO, |(size, least)| size - least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arc_is_spare_down_to_its_minimum_unless_it_has_failed_to_shrink() {
        let spare = |size| {
            spare_arc(&format!("name type data\nc_min  4  100\nc_max  4  700\nsize  4  {size}\n"))
        };
        assert_eq!([50, 300, 710, 1100].map(spare), [0, 200, 610, 0].map(Bytes));
    }

    #[test]
    fn mglru_is_on_only_with_its_main_switch() {
        assert_eq!(
            ["0x0007\n", "0x0001\n", "0x0006\n", "0x0000\n", ""].map(is_mglru),
            [true, true, false, false, false]
        );
    }
}
