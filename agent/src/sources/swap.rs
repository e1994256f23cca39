//! The active swap areas: which disks they lie on, and how much of what is swapped out stays in
//! RAM because zram or zswap stores it there, compressed.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use procfs_core::process::MountInfo;

use super::{
    block_devices::{Topology, parse_device_number},
    file::Directory,
    meminfo,
    worker::Worker,
};
use crate::sample::{SwapDevice, cbor::FEW, units::Bytes};

/// What a page is taken to compress to, until so much has been stored that the real share can be
/// told. Both are guesses.
const USUAL_SHARE: f64 = 1.0 / 3.0;
const ENOUGH_TO_TELL: Bytes = Bytes::mib(16);

/// The kernel's default for zswap's `max_pool_percent`.
const DEFAULT_POOL_PERCENT: u64 = 20;

#[derive(Default)]
pub struct Swaps {
    pub devices: Vec<SwapDevice>,
    /// The RAM that the zram devices among them take now.
    pub zram: Bytes,
}

impl Swaps {
    /// How much more RAM zram and zswap would take if all free swap were filled.
    pub fn would_stay_in_ram(&self) -> Bytes {
        self.devices.iter().map(|device| device.free * device.stays_in_ram.into()).sum()
    }
}

/// The block device of a filesystem. btrfs has no device number, so its name is kept too.
struct Mount {
    number: Option<u64>,
    device: String,
}

/// By the path of a swap file.
type Mounts = BTreeMap<String, Option<Mount>>;

pub struct SwapReader {
    proc: Arc<Directory>,
    sys: Option<Directory>,
    /// Reading mountinfo waits for any mount or unmount that is under way.
    mount_reader: Worker<Vec<String>, Mounts>,
    mounts: Mounts,
}

/// A line of `/proc/swaps`.
struct Area<'a> {
    path: &'a str,
    is_file: bool,
    free: Bytes,
}

impl SwapReader {
    pub fn new(host_root: &Path, proc: Arc<Directory>) -> Result<Self> {
        let (workers_proc, sys_block) = (proc.clone(), host_root.join("sys/block"));
        let mount_reader = Worker::spawn("swap-files", move |files: Vec<String>| {
            let mountinfo = workers_proc.text("1/mountinfo").unwrap_or_default();
            files
                .into_iter()
                .map(|file| {
                    let mount = mount_of(&file, &mountinfo, &sys_block);
                    (file, mount)
                })
                .collect()
        })?;
        let sys = Directory::open(host_root.join("sys")).ok();
        Ok(Self { proc, sys, mount_reader, mounts: Mounts::new() })
    }

    pub fn read(&mut self, meminfo: &str, topology: &Topology) -> Swaps {
        let text = self.proc.text("swaps").unwrap_or_default();
        let areas: Vec<_> = text.lines().filter_map(Area::parse).take(FEW).collect();
        let files = || areas.iter().filter(|area| area.is_file).map(|area| area.path);
        let any_is_new = files().any(|file| !self.mounts.contains_key(file));
        if let Some(mounts) =
            self.mount_reader.call(|| any_is_new.then(|| files().map(str::to_owned).collect()))
        {
            self.mounts = mounts;
        }

        let on_disks = areas.iter().filter(|area| !area.is_zram()).map(|area| area.free).sum();
        let zswap_share = self.zswap_share(meminfo, on_disks);
        let mut swaps = Swaps::default();
        for area in areas {
            let (mut disks, share) = if area.is_zram() {
                let (stored, taken) = self.zram_sizes(area.name());
                swaps.zram += taken;
                (Vec::new(), compressed_share(stored, taken))
            } else {
                (self.disks_of(&area, topology), zswap_share)
            };
            disks.truncate(FEW);
            swaps.devices.push(SwapDevice { disks, free: area.free, stays_in_ram: share as f32 });
        }
        swaps
    }

    fn disks_of(&self, area: &Area, topology: &Topology) -> Vec<String> {
        let device = match self.mounts.get(area.path) {
            _ if !area.is_file => area.name(),
            Some(Some(mount)) => {
                mount.number.and_then(|it| topology.name_of(it)).unwrap_or(&mount.device)
            }
            _ => return Vec::new(),
        };
        topology.disks_under(device)
    }

    /// What a zram device stores, and the RAM that it takes for that.
    fn zram_sizes(&self, name: &str) -> (Bytes, Bytes) {
        let stat = self.sys_text(&format!("block/{name}/mm_stat")).unwrap_or_default();
        let field = |index| {
            Bytes(
                stat.split_ascii_whitespace()
                    .nth(index)
                    .and_then(|it| it.parse().ok())
                    .unwrap_or(0),
            )
        };
        (field(0), field(2))
    }

    /// The share of `free` swap that zswap would keep in RAM. Once its pool is full, pages go on
    /// to the swap device.
    fn zswap_share(&self, meminfo: &str, free: Bytes) -> f64 {
        let [total, taken, stored] = meminfo::sizes(meminfo, ["MemTotal", "Zswap", "Zswapped"])
            .map(Option::unwrap_or_default);
        let parameter = |name| self.sys_text(&format!("module/zswap/parameters/{name}"));
        if !parameter("enabled").map_or(taken > Bytes::ZERO, |enabled| enabled.starts_with('Y')) {
            return 0.0;
        }
        let percent = parameter("max_pool_percent").and_then(|text| text.trim().parse().ok());
        let room = total * (percent.unwrap_or(DEFAULT_POOL_PERCENT) as f64 / 100.0) - taken;
        compressed_share(stored, taken).min(room.share_of(free))
    }

    fn sys_text(&self, file: &str) -> Option<String> {
        self.sys.as_ref()?.text(file)
    }
}

impl<'a> Area<'a> {
    /// procfs-core has no parser for this file.
    fn parse(line: &'a str) -> Option<Self> {
        let [path, kind, size, used] =
            *line.split_ascii_whitespace().collect::<Vec<_>>().first_chunk()?;
        let free = Bytes::kib(size.parse().ok()?) - Bytes::kib(used.parse().ok()?);
        Some(Self { path, is_file: kind == "file", free })
    }

    /// Seen from another mount namespace, a device's path may lack its `/dev`.
    fn name(&self) -> &'a str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn is_zram(&self) -> bool {
        !self.is_file && self.name().starts_with("zram")
    }
}

fn compressed_share(stored: Bytes, taken: Bytes) -> f64 {
    if stored >= ENOUGH_TO_TELL { taken.share_of(stored).min(1.0) } else { USUAL_SHARE }
}

/// The mount that a file is on, told from its path so as not to touch the disk. `/proc/swaps` and
/// mountinfo escape a path in the same way.
fn mount_of(file: &str, mountinfo: &str, sys_block: &Path) -> Option<Mount> {
    let mounts = mountinfo.lines().filter_map(|line| MountInfo::from_line(line).ok());
    // Of several mounts on one directory, the last covers the others.
    let mount = mounts
        .filter(|mount| Path::new(file).starts_with(&mount.mount_point))
        .max_by_key(|mount| mount.mount_point.as_os_str().len())?;
    let source = mount.mount_source.unwrap_or_default();
    let device = match source.strip_prefix("/dev/mapper/") {
        Some(name) => mapped_device(name, sys_block).unwrap_or_default(),
        None => source.strip_prefix("/dev/").unwrap_or_default().to_owned(),
    };
    Some(Mount { number: parse_device_number(&mount.majmin), device })
}

/// The `dm-N` that has this name under `/dev/mapper`.
fn mapped_device(name: &str, sys_block: &Path) -> Option<String> {
    let has_name = |path: PathBuf| {
        std::fs::read_to_string(path.join("dm/name")).is_ok_and(|text| text.trim_end() == name)
    };
    sys_block
        .read_dir()
        .ok()?
        .flatten()
        .find(|entry| has_name(entry.path()))?
        .file_name()
        .into_string()
        .ok()
}
