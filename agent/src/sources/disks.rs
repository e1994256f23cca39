//! Whole disks, from diskstats, joined with what the probes saw of them.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    path::{Path, PathBuf},
    time::Duration,
};

use foreshock_ebpf::disk_number;
use procfs_core::DiskStat;
use rustc_hash::FxBuildHasher;

use super::block_devices::Topology;
use crate::sample::{
    Disk, Latency, Traffic,
    units::{Bytes, Uptime},
};

/// A healthy disk, even a spinning one, answers sooner on average. A guess.
const SLOW: Duration = Duration::from_millis(30);

/// How often the stacking of devices is read while none comes or goes: an array can get a new
/// member. A guess.
const TOPOLOGY_INTERVAL: Duration = Duration::from_secs(60);

/// diskstats counts in sectors of this size, whatever the disk's own is.
const SECTOR_BYTES: u64 = 512;

pub struct Disks {
    pub topology: Topology,
    /// When the topology was read, and a hash of the devices that there were.
    topology_read: Option<(Uptime, u64)>,
    sys_block: PathBuf,
    /// Whether the probes report latencies.
    probed: bool,
    /// Some disk was slow in the last tick.
    pub is_slow: bool,
    /// By name, because the paths of multipath NVMe disks can all have the number 0:0.
    devices: BTreeMap<String, Device>,
    /// The disks that the probes see, by number.
    names: BTreeMap<u64, String>,
}

struct Device {
    last: DiskStat,
    disk: Disk,
}

impl Disks {
    pub fn new(host_root: &Path, probed: bool) -> Self {
        Self {
            sys_block: host_root.join("sys/block"),
            topology: Topology::default(),
            topology_read: None,
            probed,
            is_slow: false,
            devices: BTreeMap::new(),
            names: BTreeMap::new(),
        }
    }

    pub fn update(&mut self, diskstats: &str, now: Uptime) {
        let stats: Vec<_> =
            diskstats.lines().filter_map(|line| DiskStat::from_line(line).ok()).collect();
        self.update_topology(&stats, now);
        let mut known = std::mem::take(&mut self.devices);
        self.is_slow = false;
        self.names.clear();
        for stat in stats {
            if is_unused(&stat) || !self.topology.is_whole_disk(&stat.name) {
                continue;
            }
            let Device { last, mut disk } =
                known.remove(&stat.name).unwrap_or_else(|| self.discover(&stat));
            if disk.latency.is_some() {
                self.names.insert(number(&stat), stat.name.clone());
            }
            disk.busy += millis_since(stat.time_in_progress, last.time_in_progress);
            let reads = |stat: &DiskStat| [stat.reads, stat.time_reading, stat.sectors_read];
            let writes = |stat: &DiskStat| [stat.writes, stat.time_writing, stat.sectors_written];
            let slow_reads = add(disk.reads.get_or_insert_default(), reads(&stat), reads(&last));
            let slow_writes =
                add(disk.writes.get_or_insert_default(), writes(&stat), writes(&last));
            self.is_slow |= slow_reads || slow_writes;
            disk.oldest_request = disk.latency.map(|_| Duration::ZERO);
            self.devices.insert(stat.name.clone(), Device { last: stat, disk });
        }
    }

    fn update_topology(&mut self, stats: &[DiskStat], now: Uptime) {
        let names = || stats.iter().map(|stat| (number(stat), &stat.name));
        // An md or dm device exists before it has members, and has them by its first use.
        let devices = names().zip(stats.iter().map(is_unused));
        let hash = devices.fold(0, |hash, device| FxBuildHasher.hash_one((hash, device)));
        let is_fresh = |(at, then)| then == hash && now.since(at) < TOPOLOGY_INTERVAL;
        if !self.topology_read.is_some_and(is_fresh) {
            let names = names()
                .filter(|&(number, _)| number != 0)
                .map(|(number, name)| (number, name.clone()));
            self.topology = Topology::read(&self.sys_block, names.collect());
            self.topology_read = Some((now, hash));
        }
    }

    /// The disk that the probes know by `number`.
    pub fn get(&mut self, number: u64) -> Option<&mut Disk> {
        let name = self.names.get(&number)?;
        Some(&mut self.devices.get_mut(name)?.disk)
    }

    pub fn list(&self) -> Vec<Disk> {
        self.devices.values().map(|device| device.disk.clone()).collect()
    }

    fn discover(&self, stat: &DiskStat) -> Device {
        // A device without a request queue, such as zram, has no request events.
        let has_queue = self.sys_block.join(stat.name.replace('/', "!")).join("mq").exists();
        let latency = (self.probed && has_queue && stat.major != 0).then(Latency::default);
        Device {
            last: stat.clone(),
            disk: Disk { name: stat.name.clone(), latency, ..Disk::default() },
        }
    }
}

/// Most loop and nbd devices are never used.
fn is_unused(stat: &DiskStat) -> bool {
    stat.reads == 0 && stat.writes == 0 && stat.in_progress == 0
}

fn number(stat: &DiskStat) -> u64 {
    disk_number(stat.major as u32, stat.minor as u32)
}

/// The millisecond fields wrap at 32 bits. A gain of over half that range is really a fall,
/// as when a device was replaced.
fn millis_since(now: u64, before: u64) -> Duration {
    let gained = (now as u32).wrapping_sub(before as u32);
    Duration::from_millis(if gained < u32::MAX / 2 { gained.into() } else { 0 })
}

/// Takes requests, milliseconds and sectors. Returns whether the new requests were slow.
fn add(traffic: &mut Traffic, now: [u64; 3], before: [u64; 3]) -> bool {
    let (requests, time) = (now[0].saturating_sub(before[0]), millis_since(now[1], before[1]));
    traffic.requests = traffic.requests.saturating_add(requests);
    traffic.time += time;
    traffic.bytes += Bytes(now[2].saturating_sub(before[2]).saturating_mul(SECTOR_BYTES));
    time.as_secs_f64() > SLOW.as_secs_f64() * requests as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disks_that_share_a_number_are_told_apart() {
        let root = tempfile::tempdir().unwrap();
        let mut disks = Disks::new(root.path(), false);
        for name in ["nvme0c0n1", "nvme1c1n1"] {
            std::fs::create_dir_all(root.path().join("sys/block").join(name)).unwrap();
        }
        for (a, b) in [(10, 500), (13, 540)] {
            disks.update(
                &format!(
                    "0 0 nvme0c0n1 5 0 8 1 0 0 0 0 0 {a} 1\n0 0 nvme1c1n1 5 0 8 1 0 0 0 0 0 {b} 1\n"
                ),
                Uptime(0),
            );
        }
        let busy: Vec<_> = disks.list().iter().map(|disk| disk.busy.as_millis()).collect();
        assert_eq!(busy, [3, 40]);
    }

    #[test]
    fn only_whole_disks_count_and_their_busy_time_survives_a_wrap() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["sda/slaves", "dm-0/slaves/sda1", "loop0"] {
            std::fs::create_dir_all(root.path().join("sys/block").join(folder)).unwrap();
        }
        let diskstats = |busy: u32| {
            format!(
                "8 0 sda 5 0 8 1 0 0 0 0 0 {busy} 1\n8 1 sda1 5 0 8 1 0 0 0 0 0 9 1 0 0 0 0\n\
                 253 0 dm-0 5 0 8 1 0 0 0 0 0 9 1 0 0 0 0 0 0\n7 0 loop0 0 0 0 0 0 0 0 0 0 0 0\n"
            )
        };
        let mut disks = Disks::new(root.path(), false);
        disks.update(&diskstats(u32::MAX - 99), Uptime(0));
        disks.update(&diskstats(400), Uptime(0));
        let listed: Vec<_> = disks.list().into_iter().map(|disk| (disk.name, disk.busy)).collect();
        assert_eq!(listed, [("sda".into(), Duration::from_millis(500))]);
    }
}
