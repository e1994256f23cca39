//! How block devices are stacked: partitions on disks, md and dm devices on either, and an NVMe
//! namespace on its paths. The kernel counts IO anew at each layer, and only the lowest has queues
//! that fill, so everything is attributed to the whole disks.

use std::{collections::BTreeMap, path::Path};

use foreshock_ebpf::disk_number;
use rustc_hash::FxHashMap;

/// Stacks are followed this deep. It is a guess, far above thin LVM on dm-crypt on md on multipath.
const DEEPEST_STACK: usize = 16;

#[derive(Default)]
pub struct Topology {
    /// Every device and partition of diskstats.
    names: FxHashMap<u64, String>,
    /// Every device of `/sys/block`.
    devices: BTreeMap<String, Device>,
}

#[derive(Default)]
struct Device {
    /// The devices that it lies on directly, a partition replaced by its disk.
    lower: Vec<String>,
    /// How many layers lie beneath it. It is 0 for a whole disk.
    height: usize,
}

impl Topology {
    /// `names` are those of diskstats, by device number.
    pub fn read(sys_block: &Path, names: FxHashMap<u64, String>) -> Self {
        let all = list(sys_block);
        let devices = all.iter().map(|name| (name.clone(), Device::default())).collect();
        let mut topology = Self { names, devices };
        for name in &all {
            let slaves = list(&sys_block.join(name.replace('/', "!")).join("slaves"));
            let lower = slaves.iter().filter_map(|slave| topology.without_partition(slave));
            let mut lower: Vec<_> = lower.map(str::to_owned).collect();
            lower.sort();
            lower.dedup();
            topology.devices.entry(name.clone()).or_default().lower.extend(lower);
            if let Some(namespace) =
                nvme_namespace(name).and_then(|it| topology.devices.get_mut(&it))
            {
                namespace.lower.push(name.clone());
            }
        }
        for height in 0..DEEPEST_STACK {
            let devices = &topology.devices;
            let is_higher = |name: &&String| {
                devices[*name].lower.iter().any(|lower| devices[lower].height >= height)
            };
            for name in all.iter().filter(is_higher).collect::<Vec<_>>() {
                topology.devices.entry(name.clone()).or_default().height = height + 1;
            }
        }
        topology
    }

    pub fn is_empty(&self) -> bool {
        self.devices.is_empty() || self.names.is_empty()
    }

    pub fn name_of(&self, number: u64) -> Option<&str> {
        self.names.get(&number).map(String::as_str)
    }

    pub fn is_whole_disk(&self, name: &str) -> bool {
        self.devices.get(name).is_some_and(|device| device.lower.is_empty())
    }

    /// Whether the device lies on others, which see its requests again.
    pub fn is_stacked(&self, number: u64) -> bool {
        let device = self.name_of(number).and_then(|name| self.devices.get(name));
        device.is_some_and(|device| !device.lower.is_empty())
    }

    /// The whole disks that a device or partition lies on.
    pub fn disks_under(&self, name: &str) -> Vec<String> {
        let counts = self.without_partition(name).map(|device| (device, 1.0));
        self.pass_down(counts.into_iter().collect()).into_keys().map(str::to_owned).collect()
    }

    /// Takes one cgroup's reads or writes at every layer, by device number, and returns them as the
    /// whole disks saw them.
    pub fn on_whole_disks(&self, counts: impl Iterator<Item = (u64, u64)>) -> BTreeMap<&str, f64> {
        let counts = counts.filter(|&(_, count)| count > 0).filter_map(|(number, count)| {
            Some((self.without_partition(self.name_of(number)?)?, count as f64))
        });
        self.pass_down(counts.collect())
    }

    /// Most layers pass the owner on with each request, so their counts are already in those of the
    /// devices beneath. RAID 5, dm-multipath and old dm-crypt do not. Whatever a layer counted
    /// beyond the devices beneath it is therefore added to those, in equal parts.
    fn pass_down<'a>(&'a self, mut counts: BTreeMap<&'a str, f64>) -> BTreeMap<&'a str, f64> {
        // What no layer above has accounted for yet. Several can share a disk.
        let mut unmatched = counts.clone();
        for height in (1..=DEEPEST_STACK).rev() {
            let layer: Vec<_> =
                counts.extract_if(.., |name, _| self.devices[*name].height == height).collect();
            for (name, count) in layer {
                let lower = &self.devices[name].lower;
                let beneath: f64 =
                    lower.iter().filter_map(|name| unmatched.get(name.as_str())).sum();
                let matched = count.min(beneath);
                for name in lower {
                    if matched > 0.0
                        && let Some(rest) = unmatched.get_mut(name.as_str())
                    {
                        *rest *= 1.0 - matched / beneath;
                    }
                    if count > matched {
                        *counts.entry(name).or_default() += (count - matched) / lower.len() as f64;
                    }
                }
            }
        }
        counts.retain(|name, _| self.is_whole_disk(name));
        counts
    }

    /// A partition is named for its device and a number, with a `p` between two digits.
    fn without_partition(&self, name: &str) -> Option<&str> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let candidates = [name, stem, stem.strip_suffix('p').unwrap_or(stem)];
        candidates.into_iter().find_map(|name| Some(self.devices.get_key_value(name)?.0.as_str()))
    }
}

/// `8:16`, as `io.stat` and mountinfo write it.
pub fn parse_device_number(text: &str) -> Option<u64> {
    let (major, minor) = text.split_once(':')?;
    Some(disk_number(major.parse().ok()?, minor.parse().ok()?))
}

/// Under NVMe multipath, `nvme0c3n1` is a path to `nvme0n1`. sysfs does not list it as a slave.
fn nvme_namespace(path: &str) -> Option<String> {
    let (subsystem, rest) = path.strip_prefix("nvme")?.split_once('c')?;
    Some(format!("nvme{subsystem}n{}", rest.split_once('n')?.1))
}

/// Device names as diskstats has them. sysfs writes a slash in one as `!`.
fn list(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().replace('!', "/")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `stack` has each device of `/sys/block` as `name` or `name/slaves/lower`.
    fn seen_by_disks(stack: &str, counts: &[(&str, u64)]) -> String {
        let sys_block = tempfile::tempdir().unwrap();
        for path in stack.split(' ') {
            std::fs::create_dir_all(sys_block.path().join(path)).unwrap();
        }
        let names = (0..).zip(counts.iter().map(|(name, _)| name.to_string())).collect();
        let topology = Topology::read(sys_block.path(), names);
        let disks = topology.on_whole_disks((0..).zip(counts.iter().map(|(_, count)| *count)));
        disks.iter().map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_request_that_keeps_its_owner_counts_only_at_the_disks() {
        let two = "sda sdb md0/slaves/sda1 md0/slaves/sdb1";
        assert_eq!(seen_by_disks(two, &[("md0", 8), ("sda", 8), ("sdb", 8)]), "sda=8 sdb=8");
        assert_eq!(seen_by_disks(two, &[("md0", 8), ("sda", 8)]), "sda=8");
        let deep = "nvme0n1 dm-0/slaves/nvme0n1p3 dm-1/slaves/dm-0";
        assert_eq!(seen_by_disks(deep, &[("dm-1", 5), ("dm-0", 5), ("nvme0n1", 5)]), "nvme0n1=5");
    }

    #[test]
    fn a_request_that_loses_its_owner_is_passed_down() {
        let multipath = "sda sdb dm-0/slaves/sda dm-0/slaves/sdb dm-1/slaves/dm-0";
        assert_eq!(seen_by_disks(multipath, &[("dm-1", 8), ("dm-0", 8)]), "sda=4 sdb=4");
        assert_eq!(seen_by_disks(multipath, &[("dm-1", 8)]), "sda=4 sdb=4");
        let lvm_beside_crypt = "sda dm-0/slaves/sda1 dm-1/slaves/sda2";
        assert_eq!(
            seen_by_disks(lvm_beside_crypt, &[("dm-0", 3), ("dm-1", 4), ("sda", 3)]),
            "sda=7"
        );
        let nvme = "nvme0n1 nvme0c0n1 nvme0c1n1";
        assert_eq!(seen_by_disks(nvme, &[("nvme0n1", 6)]), "nvme0c0n1=3 nvme0c1n1=3");
        assert_eq!(seen_by_disks(nvme, &[("nvme0n1", 6), ("nvme0c1n1", 6)]), "nvme0c1n1=6");
    }
}
