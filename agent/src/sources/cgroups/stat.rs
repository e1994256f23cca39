//! Parses `memory.stat` and `io.stat`.

use crate::{
    sample::{Counter, Counters, MemoryBreakdown, units::Bytes},
    sources::file::{pages, values_of},
};

/// A cgroup's costly files. The figures include its children's.
pub struct Stat {
    /// `None` if `memory.stat` cannot be read.
    pub memory: Option<MemoryBreakdown>,
    pub counters: Counters,
}

/// What `memory.stat` alone says.
#[derive(Debug, PartialEq)]
pub struct MemoryStat {
    pub breakdown: MemoryBreakdown,
    pub counters: Counters,
}

/// Lines of `io.stat` can lack their values or hold several devices, so only the
/// keys are looked at.
pub fn operations(io_stat: &str) -> u64 {
    let counts = io_stat
        .split_ascii_whitespace()
        .filter_map(|word| word.strip_prefix("rios=").or(word.strip_prefix("wios=")));
    counts.filter_map(|count| count.parse().ok()).fold(0, u64::saturating_add)
}

pub fn parse_v1(text: &str) -> Option<MemoryStat> {
    let [
        anon,
        file,
        active,
        inactive,
        shmem,
        mapped,
        swapped,
        refaults,
        old_refaults,
        major_faults,
    ] = values_of(
        text,
        [
            "total_rss",
            "total_cache",
            "total_active_file",
            "total_inactive_file",
            "total_shmem",
            "total_mapped_file",
            "total_swap",
            "total_workingset_refault_file",
            "total_workingset_refault",
            "total_pgmajfault",
        ],
    );

    let mut breakdown = user_memory(anon?, file?, active?, inactive?, shmem, mapped);
    breakdown.swapped = Bytes(swapped.unwrap_or(0));
    breakdown.dirty =
        values_of(text, ["total_dirty", "total_writeback"]).into_iter().flatten().map(Bytes).sum();
    Some(MemoryStat { breakdown, counters: faults(refaults.or(old_refaults), major_faults) })
}

pub fn parse_v2(text: &str) -> Option<MemoryStat> {
    let [anon, file, active, inactive, shmem, mapped, refaults, old_refaults, major_faults, kernel] =
        values_of(
            text,
            [
                "anon",
                "file",
                "active_file",
                "inactive_file",
                "shmem",
                "file_mapped",
                "workingset_refault_file",
                "workingset_refault",
                "pgmajfault",
                "kernel",
            ],
        );
    let [reclaimable, sockets, slab, stacks, tables, percpu] = values_of(
        text,
        ["slab_reclaimable", "sock", "slab_unreclaimable", "kernel_stack", "pagetables", "percpu"],
    )
    .map(|bytes| Bytes(bytes.unwrap_or(0)));
    let mut breakdown = user_memory(anon?, file?, active?, inactive?, shmem, mapped);
    breakdown.dirty =
        values_of(text, ["file_dirty", "file_writeback"]).into_iter().flatten().map(Bytes).sum();
    // The sum `kernel` came with 5.18. It also covers what has no line, such as pipes.
    breakdown.kernel =
        sockets + kernel.map_or(slab + stacks + tables + percpu, |all| Bytes(all) - reclaimable);
    Some(MemoryStat { breakdown, counters: faults(refaults.or(old_refaults), major_faults) })
}

fn user_memory(
    anon: u64,
    file: u64,
    active: u64,
    inactive: u64,
    shmem: Option<u64>,
    mapped: Option<u64>,
) -> MemoryBreakdown {
    let cache = Bytes(active) + Bytes(inactive);
    // `file` includes tmpfs and locked pages, which are on neither file list.
    let shmem = shmem.map_or(Bytes(file) - cache, Bytes);
    MemoryBreakdown {
        anon: Bytes(anon) + Bytes(file) - cache - shmem,
        shmem,
        cache,
        mapped: Bytes(mapped.unwrap_or(0)) - shmem,
        active: Bytes(active),
        ..MemoryBreakdown::default()
    }
}

fn faults(refaulted_pages: Option<u64>, major_faults: Option<u64>) -> Counters {
    let mut counters = Counters::default();
    if let Some(count) = refaulted_pages {
        counters.add(Counter::RefaultedBytes, pages(count).0);
    }
    if let Some(count) = major_faults {
        counters.add(Counter::MajorFaults, count);
    }
    counters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn centos_7_has_no_shmem_line_and_no_refaults() {
        let stat = parse_v1(
            "cache 1\nrss 1\ntotal_cache 900\ntotal_rss 500\ntotal_mapped_file 350\n\
             total_pgmajfault 7\ntotal_inactive_file 200\ntotal_active_file 400\n",
        )
        .unwrap();
        assert_eq!((stat.breakdown.anon, stat.breakdown.shmem), (Bytes(500), Bytes(300)));
        assert_eq!(stat.counters.get(Counter::RefaultedBytes), None);
        assert_eq!(stat.counters.get(Counter::MajorFaults), Some(7));
    }

    #[test]
    fn v2_counts_only_kernel_memory_that_cannot_be_reclaimed() {
        let base = "anon 100\nfile 80\nshmem 10\nactive_file 30\ninactive_file 35\nsock 1\n\
            slab_reclaimable 50\nslab_unreclaimable 8\nkernel_stack 4\npagetables 2\n";
        let old = parse_v2(base).unwrap().breakdown;
        assert_eq!((old.anon, old.kernel, old.cache), (Bytes(105), Bytes(15), Bytes(65)));
        assert_eq!(parse_v2(&format!("{base}kernel 90\n")).unwrap().breakdown.kernel, Bytes(41));
    }

    #[test]
    fn odd_io_stat_lines_keep_their_counts() {
        assert_eq!(
            operations(
                "8:0\n8:16 253:0 rbytes=9 rios=2 wios=3\n(unknown) rios=4 cost.vrate=99.5 depth=max\n"
            ),
            9
        );
    }

    #[test]
    fn an_empty_stat_is_unknown() {
        assert_eq!(parse_v2(""), None);
    }
}
