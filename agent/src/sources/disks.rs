//! Whole disks, from diskstats, joined with what the probes saw of them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use foreshock_ebpf::disk_number;
use procfs_core::DiskStat;

use crate::sample::{Disk, Latency};

pub struct Disks {
    sys_block: PathBuf,
    /// Whether the probes report latencies.
    probed: bool,
    /// By device number. `None` for a device that is not a whole disk.
    devices: BTreeMap<u64, Option<Device>>,
}

struct Device {
    busy_millis: u32,
    disk: Disk,
}

impl Disks {
    pub fn new(host_root: &Path, probed: bool) -> Self {
        Self { sys_block: host_root.join("sys/block"), probed, devices: BTreeMap::new() }
    }

    pub fn update(&mut self, diskstats: &str) {
        let mut known = std::mem::take(&mut self.devices);
        for stat in diskstats.lines().filter_map(|line| DiskStat::from_line(line).ok()) {
            // Most loop and nbd devices are never used.
            if stat.reads == 0 && stat.writes == 0 && stat.in_progress == 0 {
                continue;
            }
            let number = disk_number(stat.major as u32, stat.minor as u32);
            let mut device = known.remove(&number).unwrap_or_else(|| self.discover(&stat));
            if let Some(Device { busy_millis, disk }) = &mut device {
                // The field wraps at 32 bits. A huge gain means a replaced device.
                let now = stat.time_in_progress as u32;
                let gained = now.wrapping_sub(std::mem::replace(busy_millis, now));
                if gained < u32::MAX / 2 {
                    disk.busy += Duration::from_millis(gained.into());
                }
                disk.oldest_request = disk.latency.map(|_| Duration::ZERO);
            }
            self.devices.insert(number, device);
        }
    }

    pub fn get(&mut self, number: u64) -> Option<&mut Disk> {
        Some(&mut self.devices.get_mut(&number)?.as_mut()?.disk)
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
        let latency = (self.probed && folder.join("mq").exists()).then(Latency::default);
        (folder.exists() && !stacked).then(|| Device {
            busy_millis: stat.time_in_progress as u32,
            disk: Disk { name: stat.name.clone(), latency, ..Disk::default() },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let busy = Duration::from_millis(500);
        assert_eq!(disks.list(), [Disk { name: "sda".into(), busy, ..Disk::default() }]);
    }
}
