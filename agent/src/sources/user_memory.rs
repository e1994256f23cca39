//! Sorts the memory of processes and files into classes. meminfo, a NUMA node's meminfo and both
//! versions of `memory.stat` give the same counters under different names.
//!
//! The kernel counts each page twice: by its type, anonymous or file, and by the LRU list that it
//! is on. Only the lists say what reclaim can do with it. Locked and ramfs pages are file pages
//! that are on no file list, and MADV_FREE pages are anonymous pages that are on one.

use crate::sample::{MemoryBreakdown, units::Bytes};

/// Mapped memory changes in step with `shmem` if it changes by at least this share as much. A
/// guess.
const IN_STEP: f64 = 0.5;

/// `None` is a line that this kernel does not have.
#[derive(Clone, Copy, Debug, Default)]
pub struct UserMemory {
    pub anon: Bytes,
    /// All file pages, those of tmpfs included.
    pub file: Option<Bytes>,
    pub shmem: Option<Bytes>,
    /// The file pages that are mapped, those of tmpfs included.
    pub mapped: Bytes,
    pub dirty: Bytes,
    pub active_file: Bytes,
    pub inactive_file: Bytes,
    /// Active and inactive together. They hold anonymous pages, tmpfs and the swap cache.
    pub anon_lists: Bytes,
    pub unevictable: Option<Bytes>,
}

impl UserMemory {
    /// The result's `mapped` still includes mapped shmem, which [`MappedShmem`] takes out.
    pub fn breakdown(&self) -> MemoryBreakdown {
        let cache = self.active_file + self.inactive_file;
        let file = self.file.unwrap_or(cache + self.shmem.unwrap_or_default());
        let unevictable = self.unevictable.unwrap_or_default();
        // Linux 3.10 has no line for a cgroup's shmem.
        let shmem = self.shmem.unwrap_or(file - cache - unevictable.min(self.mapped));
        let unevictable_files = unevictable.min(file - cache - shmem);
        // A file page can be locked only while it is mapped, so the others are in ramfs.
        let locked_files = unevictable_files.min(self.mapped);
        let shmem = shmem + (unevictable_files - locked_files);
        // The lists miss pages that reclaim has isolated, and the types miss unmapped swap cache.
        let pinned = (self.anon + file - cache).max(self.anon_lists + unevictable);
        MemoryBreakdown {
            anon: pinned - shmem,
            shmem,
            cache,
            mapped: self.mapped - locked_files,
            active: self.active_file,
            dirty: self.dirty,
            ..MemoryBreakdown::default()
        }
    }
}

/// Estimates how much of what is mapped is shmem, which no counter says. shmem that comes and goes
/// together with mapped memory is a mapping, and shmem that does so alone is a file in tmpfs.
#[derive(Clone, Copy, Default)]
pub struct MappedShmem(Option<Reading>);

#[derive(Clone, Copy)]
struct Reading {
    all_mapped: Bytes,
    shmem: Bytes,
    shmem_mapped: Bytes,
}

impl MappedShmem {
    /// Splits the `mapped` of successive readings of one cgroup or node into cache and shmem.
    pub fn split(&mut self, breakdown: &mut MemoryBreakdown) {
        let MemoryBreakdown { mapped: all_mapped, shmem, cache, .. } = *breakdown;
        let in_step = |shmem: Bytes, mapped: Bytes| {
            if mapped >= shmem * IN_STEP { mapped.min(shmem) } else { Bytes::ZERO }
        };
        let guess = match self.0 {
            Some(last) => {
                last.shmem_mapped + in_step(shmem - last.shmem, all_mapped - last.all_mapped)
                    - in_step(last.shmem - shmem, last.all_mapped - all_mapped)
            }
            // With no history, it is all mapped if it can be, and otherwise as little as it can be.
            None if all_mapped >= shmem => shmem,
            None => Bytes::ZERO,
        };
        let shmem_mapped = guess.max(all_mapped - cache).min(all_mapped).min(shmem);
        self.0 = Some(Reading { all_mapped, shmem, shmem_mapped });
        breakdown.shmem_mapped = shmem_mapped;
        breakdown.mapped = cache.min(all_mapped - shmem_mapped);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Takes shmem and all mapped memory, beside 500 of cache. Gives mapped cache and mapped shmem.
    fn split(readings: &[(u64, u64)]) -> (u64, u64) {
        let (mut estimate, mut last) = (MappedShmem::default(), MemoryBreakdown::default());
        for &(shmem, mapped) in readings {
            (last.shmem, last.mapped, last.cache) = (Bytes(shmem), Bytes(mapped), Bytes(500));
            estimate.split(&mut last);
        }
        (last.mapped.0, last.shmem_mapped.0)
    }

    #[test]
    fn a_tmpfs_file_does_not_hide_the_mapped_code() {
        assert_eq!(split(&[(3000, 200)]), (200, 0));
        assert_eq!(split(&[(0, 200), (100, 205), (200, 200)]), (200, 0));
    }

    #[test]
    fn a_shared_mapping_is_not_cache() {
        assert_eq!(split(&[(3000, 3060)]), (60, 3000));
        assert_eq!(split(&[(900, 60), (1000, 160), (1300, 460)]), (60, 400));
        assert_eq!(split(&[(900, 60), (1300, 460), (900, 60)]), (60, 0));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_kind_of_page_ends_in_its_class(sizes in prop::array::uniform7(0..1u64 << 40)) {
            let [heap, locked_heap, swap_cache, tmpfs, code, cold, locked_code] = sizes.map(Bytes);
            let memory = UserMemory {
                anon: heap + locked_heap,
                file: Some(tmpfs + code + cold + locked_code),
                shmem: Some(tmpfs),
                mapped: code + locked_code,
                active_file: code,
                inactive_file: cold,
                anon_lists: heap + swap_cache + tmpfs,
                unevictable: Some(locked_heap + locked_code),
                dirty: Bytes::ZERO,
            };
            let it = memory.breakdown();
            let anon = heap + locked_heap + swap_cache + locked_code;
            prop_assert_eq!([it.anon, it.shmem, it.cache, it.mapped], [anon, tmpfs, code + cold, code]);

            let (anon_before, freed) = (it.anon, cold);
            let it = UserMemory { anon: memory.anon + freed, inactive_file: cold + freed, ..memory }.breakdown();
            prop_assert_eq!((it.anon, it.cache), (anon_before, code + cold + freed), "MADV_FREE");
        }
    }
}
