//! A cgroup's reads and writes by device, and how they are split over the whole disks.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    sample::DiskShares,
    sources::block_devices::{Topology, parse_device_number},
};

/// How much of the earlier split remains with each new reading, so that a few requests do not
/// turn it over. This and the next two are guesses.
const DECAY: f64 = 0.5;
/// A disk with a smaller share is left out.
const LEAST_SHARE: f64 = 0.01;
/// A new split is published once this share of the requests has moved to other disks. Each change
/// makes a recording store the whole cgroup again.
const MARKED_CHANGE: f32 = 0.1;

/// Totals of reads and of writes, by device number. Each layer of a stack has its own.
#[derive(Debug, Default, PartialEq)]
pub struct DeviceCounts(Vec<(u64, [u64; 2])>);

impl DeviceCounts {
    /// Takes v2's `io.stat` or v1's `blkio.throttle.io_serviced`. A line can lack its values, or
    /// have several devices of which the last owns them, so this goes word by word.
    pub fn parse(text: &str) -> Self {
        let mut counts = Vec::<(u64, [u64; 2])>::new();
        for line in text.lines() {
            let (mut device, mut words) = (None, line.split_ascii_whitespace());
            while let Some(word) = words.next() {
                let (direction, count) = match word.split_once('=') {
                    Some(("rios", count)) => (0, Some(count)),
                    Some(("wios", count)) => (1, Some(count)),
                    Some(_) => continue,
                    None if word == "Read" => (0, words.next()),
                    None if word == "Write" => (1, words.next()),
                    None => {
                        device = parse_device_number(word);
                        continue;
                    }
                };
                let (Some(device), Some(Ok(count))) = (device, count.map(str::parse)) else {
                    continue;
                };
                let totals = match counts.last_mut() {
                    Some((last, totals)) if *last == device => totals,
                    _ => &mut counts.push_mut((device, [0; 2])).1,
                };
                totals[direction] = count;
            }
        }
        counts.shrink_to_fit();
        Self(counts)
    }

    /// The requests that each whole disk has seen since `earlier`.
    pub fn since<'a>(&self, earlier: &Self, topology: &'a Topology) -> BTreeMap<&'a str, f64> {
        let mut disks = BTreeMap::new();
        // Apart, because a layer may keep the owner of reads and lose that of writes.
        for direction in 0..2 {
            let gains = self.0.iter().map(|(device, totals)| {
                let before = earlier.0.iter().find(|(known, _)| known == device);
                (
                    *device,
                    totals[direction].saturating_sub(before.map_or(0, |(_, it)| it[direction])),
                )
            });
            for (disk, count) in topology.on_whole_disks(gains) {
                *disks.entry(disk).or_default() += count;
            }
        }
        disks
    }
}

/// A cgroup's recent requests, or their time, by whole disk.
#[derive(Default)]
pub struct DiskUse(Vec<(String, f64)>);

impl DiskUse {
    /// Adds a reading, and replaces `published` if it has become too far off.
    pub fn record(
        &mut self,
        amounts: &BTreeMap<&str, f64>,
        published: &mut Option<Arc<DiskShares>>,
    ) {
        if amounts.values().all(|&amount| amount == 0.0) {
            return;
        }
        self.0.iter_mut().for_each(|(_, weight)| *weight *= DECAY);
        for (&disk, &amount) in amounts {
            match self.0.iter_mut().find(|(known, _)| known == disk) {
                Some((_, weight)) => *weight += amount,
                None => self.0.push((disk.to_owned(), amount)),
            }
        }
        let total: f64 = self.0.iter().map(|(_, weight)| weight).sum();
        self.0.retain(|(_, weight)| weight / total >= LEAST_SHARE);
        self.0.sort_by(|a, b| b.1.total_cmp(&a.1));

        let shares = || self.0.iter().map(|(disk, weight)| (disk, (weight / total) as f32));
        let before = |disk: &String| {
            let mut old = published.iter().flat_map(|shares| &shares.0);
            old.find(|(known, _)| known == disk).map_or(0.0, |(_, share)| *share)
        };
        let moved: f32 = shares().map(|(disk, share)| (share - before(disk)).max(0.0)).sum();
        if moved > MARKED_CHANGE {
            let shares = shares().map(|(disk, share)| (disk.clone(), share));
            *published = Some(Arc::new(DiskShares(shares.collect())));
        }
    }
}

#[cfg(test)]
mod tests {
    use foreshock_ebpf::disk_number;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn odd_io_stat_lines_keep_their_counts() {
        let text =
            "8:0\n8:16 253:0 rbytes=9 rios=2 wios=3\n(unknown) rios=4 cost.vrate=99.5 depth=max\n";
        assert_eq!(DeviceCounts::parse(text), DeviceCounts(vec![(disk_number(253, 0), [2, 3])]));
    }

    #[test]
    fn the_split_is_published_only_when_it_has_changed_markedly() {
        let (mut disks, mut published) = (DiskUse::default(), None);
        let mut record = |sda, sdb| {
            disks.record(&BTreeMap::from([("sda", sda), ("sdb", sdb)]), &mut published);
            published.as_ref().unwrap().0.clone()
        };
        let first = record(75.0, 25.0);
        assert_eq!(first, [("sda".into(), 0.75), ("sdb".into(), 0.25)]);
        assert_eq!([record(70.0, 30.0), record(0.0, 0.0)], [first.clone(), first]);
        assert_eq!(record(0.0, 900.0)[0].0, "sdb");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn both_versions_give_the_same_counts(devices in prop::collection::btree_map(any::<u32>(), any::<[u64; 2]>(), 0..5)) {
            let (mut v1, mut v2) = (String::new(), String::new());
            for (minor, [reads, writes]) in &devices {
                v1 += &format!("8:{minor} Read {reads}\n8:{minor} Write {writes}\n8:{minor} Sync 1\n8:{minor} Total 1\n");
                v2 += &format!("8:{minor} rbytes=1 wbytes=1 rios={reads} wios={writes} dios=1\n");
            }
            let expected = DeviceCounts(devices.into_iter().map(|(minor, it)| (disk_number(8, minor), it)).collect());
            prop_assert_eq!(&DeviceCounts::parse(&(v1 + "Total 9\n")), &expected);
            prop_assert_eq!(&DeviceCounts::parse(&v2), &expected);
        }
    }
}
