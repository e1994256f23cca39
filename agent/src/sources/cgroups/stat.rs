//! Parses a cgroup's `memory.stat`, on v1 and v2.

use super::io::DeviceCounts;
use crate::{
    sample::{Counter, Counters, Memory, MemoryBreakdown, units::Bytes},
    sources::{
        file::{pages, values_of},
        user_memory::UserMemory,
    },
};

/// A cgroup's costly files. The figures include its children's.
#[derive(Default)]
pub struct Stat {
    /// `None` if `memory.stat` cannot be read. `mapped` still includes mapped shmem.
    pub memory: Option<MemoryBreakdown>,
    pub counters: Counters,
    pub io: Option<DeviceCounts>,
}

/// `read` gives the number in another of the cgroup's files.
pub fn parse_v1(text: &str, node: &Memory, read: impl Fn(&str) -> Option<Bytes>) -> Option<Stat> {
    let keys = [
        "total_rss",
        "total_cache",
        "total_shmem",
        "total_mapped_file",
        "total_dirty",
        "total_writeback",
        "total_active_file",
        "total_inactive_file",
        "total_active_anon",
        "total_inactive_anon",
        "total_unevictable",
    ];
    let mut memory = user_memory(text, keys)?;
    let [swapped, refaults, old_refaults, major_faults] = values_of(
        text,
        [
            "total_swap",
            "total_workingset_refault_file",
            "total_workingset_refault",
            "total_pgmajfault",
        ],
    );
    memory.swapped = Bytes(swapped.unwrap_or(0));
    // v1 does not tell reclaimable kernel memory from the rest. The node's split stands in.
    let held_share = node.breakdown.kernel.share_of(node.breakdown.kernel + node.shrinkable);
    let [kernel, sockets] = ["memory.kmem.usage_in_bytes", "memory.kmem.tcp.usage_in_bytes"]
        .map(|file| read(file).unwrap_or_default());
    memory.kernel = kernel * held_share + sockets;
    Some(stat(memory, refaults.or(old_refaults), major_faults))
}

/// `read` gives the number in another of the cgroup's files.
pub fn parse_v2(text: &str, node: &Memory, read: impl Fn(&str) -> Option<Bytes>) -> Option<Stat> {
    let keys = [
        "anon",
        "file",
        "shmem",
        "file_mapped",
        "file_dirty",
        "file_writeback",
        "active_file",
        "inactive_file",
        "active_anon",
        "inactive_anon",
        "unevictable",
    ];
    let mut memory = user_memory(text, keys)?;
    let [kernel, stacks, hugetlb, refaults, old_refaults, major_faults] = values_of(
        text,
        [
            "kernel",
            "kernel_stack",
            "hugetlb",
            "workingset_refault_file",
            "workingset_refault",
            "pgmajfault",
        ],
    );
    let [reclaimable, slab, tables, percpu, sockets, zswap, swap_cached] = values_of(
        text,
        [
            "slab_reclaimable",
            "slab_unreclaimable",
            "pagetables",
            "percpu",
            "sock",
            "zswap",
            "swapcached",
        ],
    )
    .map(|bytes| Bytes(bytes.unwrap_or(0)));
    let user = memory.anon + memory.shmem + memory.cache;
    let beyond = |named: Bytes| read("memory.current").unwrap_or_default() - user - sockets - named;

    // The sum `kernel` came with 5.18. It includes zswap, and what has no line, such as pipes.
    // Before, only the usage shows those, and on 5.10 page tables too.
    memory.kernel = sockets
        + match (kernel, stacks) {
            (Some(all), _) => Bytes(all) - reclaimable - zswap,
            (None, Some(stacks)) => {
                (slab + Bytes(stacks) + tables + percpu).max(beyond(reclaimable))
            }
            (None, None) => slab + tables + percpu,
        };
    memory.compressed = zswap;
    memory.huge_pages = match (hugetlb, kernel) {
        (Some(hugetlb), _) => Bytes(hugetlb),
        // 6.12 can charge huge pages to a cgroup, but has no line for them.
        (None, Some(all)) if node.set_aside.huge_pages > Bytes::ZERO => {
            beyond(Bytes(all)).min(node.set_aside.huge_pages)
        }
        (None, _) => Bytes::ZERO,
    };
    if node.breakdown.swapped > Bytes::ZERO {
        // A page in the swap cache is charged as swap while it is still in RAM.
        memory.swapped = read("memory.swap.current").unwrap_or_default() - swap_cached;
    }
    Some(stat(memory, refaults.or(old_refaults), major_faults))
}

fn user_memory(text: &str, keys: [&str; 11]) -> Option<MemoryBreakdown> {
    let [
        anon,
        file,
        shmem,
        mapped,
        dirty,
        writeback,
        active_file,
        inactive_file,
        active_anon,
        inactive_anon,
        unevictable,
    ] = values_of(text, keys).map(|bytes| bytes.map(Bytes));
    let sum = |parts: [Option<Bytes>; 2]| parts.into_iter().flatten().sum();
    let memory = UserMemory {
        anon: anon?,
        file: Some(file?),
        shmem,
        mapped: mapped.unwrap_or_default(),
        dirty: sum([dirty, writeback]),
        active_file: active_file?,
        inactive_file: inactive_file?,
        anon_lists: sum([active_anon, inactive_anon]),
        unevictable,
    };
    Some(memory.breakdown())
}

fn stat(memory: MemoryBreakdown, refaulted_pages: Option<u64>, major_faults: Option<u64>) -> Stat {
    let mut counters = Counters::default();
    if let Some(count) = refaulted_pages {
        counters.add(Counter::RefaultedBytes, pages(count).0);
    }
    if let Some(count) = major_faults {
        counters.add(Counter::MajorFaults, count);
    }
    Stat { memory: Some(memory), counters, io: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a cgroup with a usage of 1000 and 60 in swap, on a node that has swapped and has huge pages.
    fn v2(lines: &str) -> MemoryBreakdown {
        let mut node = Memory::default();
        (node.breakdown.swapped, node.set_aside.huge_pages) = (Bytes(9000), Bytes(9000));
        let text = format!(
            "anon 100\nfile 80\nshmem 10\nactive_file 30\ninactive_file 40\nsock 1\n\
            slab_reclaimable 50\nslab_unreclaimable 8\n{lines}"
        );
        let read = |file: &str| Some(Bytes(if file == "memory.current" { 1000 } else { 60 }));
        parse_v2(&text, &node, read).unwrap().memory.unwrap()
    }

    #[test]
    fn centos_7_has_no_shmem_line_and_no_refaults() {
        let text = "cache 1\nrss 1\ntotal_cache 900\ntotal_rss 500\ntotal_mapped_file 350\n\
             total_pgmajfault 7\ntotal_inactive_file 200\ntotal_active_file 400\n";
        for (locked, anon, shmem) in [(0, 500, 300), (100, 600, 200)] {
            let text = format!("{text}total_unevictable {locked}\n");
            let stat = parse_v1(&text, &Memory::default(), |_| None).unwrap();
            assert_eq!(stat.memory.map(|it| (it.anon.0, it.shmem.0)), Some((anon, shmem)));
            assert_eq!(stat.counters.get(Counter::RefaultedBytes), None);
            assert_eq!(stat.counters.get(Counter::MajorFaults), Some(7));
        }
    }

    #[test]
    fn kernel_memory_is_sockets_and_all_that_cannot_be_reclaimed() {
        assert_eq!(v2("kernel 90\n").kernel, Bytes(41));
        assert_eq!(v2("kernel_stack 4\n").kernel, Bytes(1000 - 180 - 50), "5.10 hides page tables");
    }

    #[test]
    fn a_page_in_zswap_is_held_once() {
        let it = v2("kernel 110\nzswap 20\nzswapped 55\nswapcached 5\n");
        assert_eq!([it.kernel, it.compressed, it.swapped], [41, 20, 55].map(Bytes));
        assert_eq!((it.held(), it.pinned()), (Bytes(151 + 55), Bytes(151 + 20)));
    }

    #[test]
    fn huge_pages_are_neither_held_nor_cache() {
        for (line, huge_pages) in [("hugetlb 700\n", 700), ("", 1000 - 271)] {
            let it = v2(&format!("kernel 90\n{line}"));
            assert_eq!([it.pinned(), it.cache, it.huge_pages], [151, 70, huge_pages].map(Bytes));
        }
    }

    #[test]
    fn ramfs_counts_with_tmpfs_and_a_locked_file_as_anon() {
        let classes =
            |lines| Some(v2(lines)).map(|it| [it.anon.0, it.shmem.0, it.mapped.0]).unwrap();
        assert_eq!(classes("file 280\nunevictable 200\n"), [100, 210, 0]);
        assert_eq!(classes("file 280\nunevictable 200\nfile_mapped 230\n"), [300, 10, 30]);
    }

    #[test]
    fn an_empty_stat_is_unknown() {
        assert!(parse_v2("", &Memory::default(), |_| None).is_none());
    }
}
