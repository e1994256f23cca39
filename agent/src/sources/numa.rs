//! The memory of each NUMA node, on a machine that has several.

use std::path::Path;

use super::{
    file::Directory,
    meminfo::{self, Unlisted},
    user_memory::MappedShmem,
    zones::Zones,
};
use crate::sample::{Memory, NumaNode, units::Bytes};

/// The nodes that had memory when the agent started.
pub struct NumaReader(Vec<(u8, Directory, MappedShmem)>);

impl NumaReader {
    pub fn new(host_root: &Path) -> Self {
        let entries = host_root.join("sys/devices/system/node").read_dir();
        let nodes = entries.into_iter().flatten().flatten().filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()?;
            let directory = Directory::open(entry.path()).ok()?;
            let [total] = meminfo::sizes(&meminfo_of(id, &directory)?, ["MemTotal"]);
            (total? > Bytes::ZERO).then_some((id, directory, MappedShmem::default()))
        });
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_by_key(|(id, ..)| *id);
        Self(if nodes.len() > 1 { nodes } else { Vec::new() })
    }

    /// Bit N for node N. `None` with a single node, or with more than the mask can hold.
    pub fn mask(&self) -> Option<u64> {
        let mask = self
            .0
            .iter()
            .try_fold(0, |mask, (id, ..)| Some(mask | 1u64.checked_shl((*id).into())?));
        mask.filter(|&mask| mask != 0)
    }

    /// The kernel does not say on which node the `machine`'s shrinkable pools lie, beyond slab,
    /// so here they count as the kernel's own.
    pub fn read(&mut self, machine: &Memory, zones: &Zones) -> Vec<NumaNode> {
        let nodes = self.0.iter_mut().filter_map(|(id, directory, mapped_shmem)| {
            let totals = zones.of_node(*id);
            let mut unlisted =
                Unlisted { per_cpu_free: totals.per_cpu_free, ..Unlisted::default() };
            if machine.set_aside.huge_pages > Bytes::ZERO {
                unlisted.huge_pages = huge_pages(&directory.path().join("hugepages"));
            }
            let mut memory = meminfo::parse(&meminfo_of(*id, directory)?, unlisted)?;
            mapped_shmem.split(&mut memory.breakdown);
            let memory =
                Memory { reserve: totals.reserve, swappiness: machine.swappiness, ..memory };
            Some(NumaNode { id: *id, memory })
        });
        nodes.collect()
    }
}

/// Without the `Node N` that begins each line.
fn meminfo_of(id: u8, directory: &Directory) -> Option<String> {
    Some(directory.text("meminfo")?.replace(&format!("Node {id} "), ""))
}

/// The sum of the hugetlb pools in a sysfs directory that has one `hugepages-<size>kB` for each.
pub fn huge_pages(directory: &Path) -> Bytes {
    let pools = directory.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let kib: u64 =
            name.to_str()?.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
        let count = Directory::open(entry.path()).ok()?.number("nr_hugepages")?;
        Some(Bytes::kib(kib.saturating_mul(count)))
    });
    pools.sum()
}

/// Turns a list such as `0-1,4` into a mask. Nodes from 64 on are left out.
pub fn parse_node_list(list: &str) -> Option<u64> {
    list.trim().split(',').try_fold(0, |mask, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        Some((first..=last.min(u64::BITS - 1)).fold(mask, |mask, node| mask | 1 << node))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_node_list_has_ranges_and_an_empty_one_is_unknown() {
        assert_eq!(
            ["0-1,4\n", "62-999", "\n"].map(parse_node_list),
            [Some(0b10011), Some(3 << 62), None]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_node_list_reads_back(mask in 1..u64::MAX) {
            let nodes = (0..64).filter(|node| mask >> node & 1 == 1).map(|node| node.to_string());
            prop_assert_eq!(parse_node_list(&nodes.collect::<Vec<_>>().join(",")), Some(mask));
        }
    }
}
