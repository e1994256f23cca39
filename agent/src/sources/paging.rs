//! Reclaim and refaults on the node as a whole, from vmstat.

use super::file::{fields, pages};
use crate::sample::{Paging, units::Bytes};

#[derive(Default)]
pub struct PagingReader {
    /// The kernel's totals of direct reclaim and of its starts, at the last reading.
    last: Option<(Bytes, u64)>,
    /// A pass that started before the last reading may count its pages after it.
    had_started: bool,
    /// The part of direct reclaim that was at a cgroup's limit.
    at_limits: Bytes,
}

impl PagingReader {
    pub fn read(&mut self, vmstat: &str) -> Paging {
        let (mut paging, mut direct, mut starts) = (Paging::default(), None, None);
        let mut written_back = None;
        for (key, value) in fields(vmstat) {
            let total = match key {
                // Up to 4.7 these two carry the zone as a suffix, and from then on the third.
                _ if key.starts_with("pgsteal_kswapd") => &mut paging.reclaimed,
                _ if key.starts_with("pgsteal_direct") => &mut direct,
                _ if key.starts_with("allocstall") => {
                    starts = Some(value.saturating_add(starts.unwrap_or(0)));
                    continue;
                }
                "workingset_refault" | "workingset_refault_file" => &mut paging.refaulted,
                "pswpin" | "zswpin" => &mut paging.swapped_in,
                "pswpout" | "zswpout" => &mut paging.swapped_out,
                "zswpwb" => &mut written_back,
                "oom_kill" => {
                    paging.oom_kills = Some(value);
                    continue;
                }
                _ => continue,
            };
            *total.get_or_insert_default() += pages(value);
        }
        // A page that zswap passes on to the device is counted out twice.
        paging.swapped_out = paging.swapped_out.map(|out| out - written_back.unwrap_or_default());
        if let Some(direct) = direct {
            starts.inspect(|&starts| self.exclude_reclaim_at_limits(direct, starts));
            *paging.reclaimed.get_or_insert_default() += direct - self.at_limits;
        }
        paging
    }

    /// On 7.3, `pgsteal_direct` includes reclaim at a cgroup's limit. `allocstall` never does.
    fn exclude_reclaim_at_limits(&mut self, direct: Bytes, starts: u64) {
        let (before, starts_before) = self.last.replace((direct, starts)).unwrap_or_default();
        let has_started = starts != starts_before;
        if !std::mem::replace(&mut self.had_started, has_started) && !has_started {
            self.at_limits += direct - before;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reclaim_is_counted_once_on_old_and_new_kernels() {
        let read = |vmstat| PagingReader::default().read(vmstat);
        let old = read("pgsteal_kswapd_dma 1\npgsteal_kswapd_normal 2\npgsteal_direct_dma 4\n");
        assert_eq!((old.reclaimed, old.refaulted, old.oom_kills), (Some(pages(7)), None, None));
        let new = read(
            "pgsteal_kswapd 3\npgsteal_direct 4\npgsteal_file 50\nallocstall_normal 1\n\
             workingset_refault_anon 9\nworkingset_refault_file 2\n",
        );
        assert_eq!((new.reclaimed, new.refaulted), (Some(pages(7)), Some(pages(2))));
    }

    #[test]
    fn zswap_counts_as_swap_and_its_writeback_does_not_count_again() {
        let paging =
            PagingReader::default().read("pswpin 1\npswpout 20\nzswpin 3\nzswpout 50\nzswpwb 15\n");
        assert_eq!((paging.swapped_in, paging.swapped_out), (Some(pages(4)), Some(pages(55))));
    }

    #[test]
    fn direct_reclaim_that_no_allocation_stalled_for_was_at_a_limit() {
        let mut reader = PagingReader::default();
        for (direct, starts, reclaimed) in
            [(500, 0, 0), (600, 2, 100), (630, 2, 130), (900, 2, 130)]
        {
            let vmstat =
                format!("pgsteal_direct {direct}\nallocstall_dma 0\nallocstall_normal {starts}\n");
            assert_eq!(reader.read(&vmstat).reclaimed, Some(pages(reclaimed)));
        }
    }
}
