//! Whole disks, from diskstats, joined with what the probes saw of them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use foreshock_ebpf::disk_number;
use procfs_core::DiskStat;

use crate::sample::{Disk, Latency, Traffic, units::Bytes};

/// A healthy disk, even a spinning one, answers sooner on average. A guess.
const SLOW: Duration = Duration::from_millis(30);

pub struct Disks {
    sys_block: PathBuf,
    /// Whether the probes report latencies.
    probed: bool,
    /// Some disk was slow in the last tick.
    pub is_slow: bool,
    /// `None` for a device that is not a whole disk. They go by name, because the
    /// paths of multipath NVMe disks can all have the number 0:0.
    devices: BTreeMap<String, Option<Device>>,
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
            probed,
            is_slow: false,
            devices: BTreeMap::new(),
            names: BTreeMap::new(),
        }
    }

    pub fn update(&mut self, diskstats: &str) {
        let mut known = std::mem::take(&mut self.devices);
        self.is_slow = false;
        self.names.clear();
        for stat in diskstats.lines().filter_map(|line| DiskStat::from_line(line).ok()) {
            // Most loop and nbd devices are never used.
            if stat.reads == 0 && stat.writes == 0 && stat.in_progress == 0 {
                continue;
            }
            let mut device = known.remove(&stat.name).unwrap_or_else(|| self.discover(&stat));
            if let Some(Device { last, disk }) = &mut device {
                if disk.latency.is_some() {
                    self.names.insert(
                        disk_number(stat.major as u32, stat.minor as u32),
                        stat.name.clone(),
                    );
                }
                let last = std::mem::replace(last, stat.clone());
                disk.busy += millis_since(stat.time_in_progress, last.time_in_progress);
                let reads = |stat: &DiskStat| [stat.reads, stat.time_reading, stat.sectors_read];
                let writes =
                    |stat: &DiskStat| [stat.writes, stat.time_writing, stat.sectors_written];
                let slow_reads =
                    add(disk.reads.get_or_insert_default(), reads(&stat), reads(&last));
                let slow_writes =
                    add(disk.writes.get_or_insert_default(), writes(&stat), writes(&last));
                self.is_slow |= slow_reads || slow_writes;
                disk.oldest_request = disk.latency.map(|_| Duration::ZERO);
            }
            self.devices.insert(stat.name, device);
        }
    }

    /// The disk that the probes know by `number`.
    pub fn get(&mut self, number: u64) -> Option<&mut Disk> {
        let name = self.names.get(&number)?;
        Some(&mut self.devices.get_mut(name)?.as_mut()?.disk)
    }

    pub fn list(&self) -> Vec<Disk> {
        self.devices.values().flatten().map(|device| device.disk.clone()).collect()
    }

    /// Partitions are not in `/sys/block`, and dm and md devices have slaves. Both
    /// repeat the IO of their disks.
    fn discover(&self, stat: &DiskStat) -> Option<Device> {
        let folder = self.sys_block.join(stat.name.replace('/', "!"));
        let stacked =
            folder.join("slaves").read_dir().is_ok_and(|mut slaves| slaves.next().is_some());
        // A device without a request queue, such as zram, has no request events.
        let is_probed = self.probed && folder.join("mq").exists() && stat.major != 0;
        let latency = is_probed.then(Latency::default);
        (folder.exists() && !stacked).then(|| Device {
            last: stat.clone(),
            disk: Disk { name: stat.name.clone(), latency, ..Disk::default() },
        })
    }
}

/// The millisecond fields wrap at 32 bits. A huge gain means a replaced device.
fn millis_since(now: u64, before: u64) -> Duration {
    let gained = (now as u32).wrapping_sub(before as u32);
    Duration::from_millis(if gained < u32::MAX / 2 { gained.into() } else { 0 })
}

/// Takes requests, milliseconds and sectors. Returns whether the new requests were slow.
fn add(traffic: &mut Traffic, now: [u64; 3], before: [u64; 3]) -> bool {
    let (requests, time) = (now[0].saturating_sub(before[0]), millis_since(now[1], before[1]));
    traffic.requests = traffic.requests.saturating_add(requests);
    traffic.time += time;
    traffic.bytes += Bytes(now[2].saturating_sub(before[2]).saturating_mul(512));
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
            disks.update(&format!(
                "0 0 nvme0c0n1 5 0 8 1 0 0 0 0 0 {a} 1\n0 0 nvme1c1n1 5 0 8 1 0 0 0 0 0 {b} 1\n"
            ));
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
        disks.update(&diskstats(u32::MAX - 99));
        disks.update(&diskstats(400));
        let listed: Vec<_> = disks.list().into_iter().map(|disk| (disk.name, disk.busy)).collect();
        assert_eq!(listed, [("sda".into(), Duration::from_millis(500))]);
    }
}
