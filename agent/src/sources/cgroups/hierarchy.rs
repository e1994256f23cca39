//! Which cgroup hierarchies the host has, and what their files are called. The
//! differences between v1, v2 and hybrid end here.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::stat::{Stat, operations, parse_v1, parse_v2};
use crate::{
    sample::{Counter, Counters, Memory, MemoryBreakdown, Problem, units::Bytes},
    sources::{
        file::{Directory, OpenFile, values_of},
        pressure,
    },
};

/// v1 shows "unlimited" as the largest number that its page counter holds.
const UNLIMITED: u64 = 1 << 62;

/// Cgroups are named by their path from the root, without a leading slash.
#[derive(Debug)]
pub struct Hierarchy {
    /// The tree that defines workloads: the one with the memory controller.
    pub main: Directory,
    pub is_v1: bool,
    /// The tree that owns block requests, if it is another.
    pub io: Option<Directory>,
    /// How many of its files may be kept open.
    pub most_open_files: usize,
    /// On a hybrid host, the v2 tree. It has PSI under the same paths.
    unified: Option<Directory>,
    freezer: Option<Directory>,
    cpuacct: Option<Directory>,
    pids: Option<Directory>,
}

impl Hierarchy {
    pub fn find(host_root: &Path) -> Result<Self, Problem> {
        let base = host_root.join("sys/fs/cgroup");
        let v2 = || {
            let folder = [base.clone(), base.join("unified")].into_iter();
            folder
                .filter(|folder| folder.join("cgroup.controllers").exists())
                .find_map(|f| Directory::open(f).ok())
        };
        // Controllers are co-mounted under names such as `cpu,memory`.
        let v1 = |controller: &str| {
            let mut mounts = subdirectories(&base)
                .into_iter()
                .filter(|_| !base.join("cgroup.controllers").exists());
            let name = mounts
                .find(|name| name.to_string_lossy().split(',').any(|part| part == controller))?;
            Directory::open(base.join(name)).ok()
        };
        let (freezer, cpuacct, pids) = (v1("freezer"), v1("cpuacct"), v1("pids"));
        if let Some(main) = v1("memory") {
            return Ok(Self {
                most_open_files: main.most_open_files(),
                main,
                is_v1: true,
                io: v1("blkio").or_else(v2),
                unified: v2(),
                freezer,
                cpuacct,
                pids,
            });
        }
        let main = v2().ok_or_else(|| {
            Problem::new("no workload can be named")
                .with_fix(format!("mount the host's cgroup tree at {}", base.display()))
        })?;
        Ok(Self {
            most_open_files: main.most_open_files(),
            main,
            is_v1: false,
            io: v1("blkio"),
            unified: None,
            freezer,
            cpuacct,
            pids,
        })
    }

    /// How `/proc/PID/cgroup` names the main tree.
    pub fn controller(&self) -> &'static str {
        if self.is_v1 { "memory" } else { "" }
    }

    pub fn usage(&self, cgroup: &Path) -> Option<Bytes> {
        self.main.number(self.usage_file(cgroup)).map(Bytes)
    }

    pub fn open_usage(&self, cgroup: &Path) -> Option<OpenFile> {
        self.main.keep_open(&self.usage_file(cgroup))
    }

    fn usage_file(&self, cgroup: &Path) -> PathBuf {
        cgroup.join(if self.is_v1 { "memory.usage_in_bytes" } else { "memory.current" })
    }

    /// `memory.high` counts too: the kernel all but stops a cgroup that is above it.
    pub fn limit(&self, cgroup: &Path) -> Option<Bytes> {
        let files: &[_] =
            if self.is_v1 { &["memory.limit_in_bytes"] } else { &["memory.max", "memory.high"] };
        let limits = files.iter().filter_map(|file| self.main.number(cgroup.join(file)));
        limits.filter(|&limit| limit < UNLIMITED).min().map(Bytes)
    }

    /// The kubelet offers swap only on v2.
    pub fn swap_limit(&self, cgroup: &Path) -> Option<Bytes> {
        if self.is_v1 { None } else { self.main.number(cgroup.join("memory.swap.max")).map(Bytes) }
    }

    /// On v2 the count includes the children's, living or gone; on v1 it does not.
    pub fn oom_kills(&self, cgroup: &Path) -> Option<u64> {
        let file = if self.is_v1 { "memory.oom_control" } else { "memory.events" };
        values_of(&self.main.text(cgroup.join(file))?, ["oom_kill"])[0]
    }

    /// `pids.current` and `pids.max`.
    pub fn pids(&self, cgroup: &Path) -> (Option<u64>, Option<u64>) {
        let tree = self.pids.as_ref().unwrap_or(&self.main);
        (tree.number(cgroup.join("pids.current")), tree.number(cgroup.join("pids.max")))
    }

    pub fn listed_threads(&self, cgroup: &Path) -> Option<u64> {
        let file = if self.is_v1 { "tasks" } else { "cgroup.threads" };
        Some(self.main.text(cgroup.join(file))?.lines().count() as u64)
    }

    pub fn is_frozen(&self, freezer_path: &str) -> bool {
        let file = Path::new(freezer_path.trim_start_matches('/')).join("freezer.state");
        let state = self.freezer.as_ref().and_then(|freezer| freezer.text(file));
        state.is_some_and(|state| state.trim() == "FROZEN")
    }

    /// Reads a cgroup's costly files. `memory.stat` can flush the whole tree under a global lock,
    /// so call it on a worker. `None` if the cgroup has gone or has no memory controller.
    pub fn stat(&self, cgroup: &Path, node: &Memory) -> Option<Stat> {
        let (memory, mut counters) = match self.memory_stat(cgroup, node) {
            Some((memory, counters)) => (Some(memory), counters),
            None => self.usage(cgroup).map(|_| (None, Counters::default()))?,
        };
        let psi_tree = if self.is_v1 { self.unified.as_ref() } else { Some(&self.main) };
        for (counter, file) in
            [(Counter::PressureMemory, "memory.pressure"), (Counter::PressureIo, "io.pressure")]
        {
            let text = psi_tree.and_then(|tree| tree.text(cgroup.join(file)));
            if let Some(stalled) = text.and_then(|text| pressure::parse(&text).some) {
                counters.add(counter, stalled.as_micros() as u64);
            }
        }
        let work = [
            (Counter::DiskOperations, self.disk_operations(cgroup)),
            (Counter::CpuTime, self.cpu_micros(cgroup)),
        ];
        for (counter, total) in work {
            total.inspect(|&total| counters.add(counter, total));
        }
        Some(Stat { memory, counters })
    }

    fn memory_stat(&self, cgroup: &Path, node: &Memory) -> Option<(MemoryBreakdown, Counters)> {
        let text = self.main.text(cgroup.join("memory.stat"))?;
        let mut stat = if self.is_v1 { parse_v1(&text) } else { parse_v2(&text) }?;
        if self.is_v1 {
            // v1 does not tell reclaimable kernel memory from the rest. The node's split stands in.
            let kernel =
                Bytes(self.main.number(cgroup.join("memory.kmem.usage_in_bytes")).unwrap_or(0));
            stat.breakdown.kernel =
                kernel * node.breakdown.kernel.share_of(node.breakdown.kernel + node.shrinkable);
        } else if node.breakdown.swapped > Bytes::ZERO {
            let swapped = self.main.number(cgroup.join("memory.swap.current"));
            stat.breakdown.swapped = Bytes(swapped.unwrap_or(0))
                - Bytes(values_of(&text, ["swapcached"])[0].unwrap_or(0));
        }
        Some((stat.breakdown, stat.counters))
    }

    fn disk_operations(&self, cgroup: &Path) -> Option<u64> {
        let tree = self.io.as_ref().unwrap_or(&self.main);
        match tree.text(cgroup.join("io.stat")) {
            Some(text) => Some(operations(&text)),
            None => values_of(&tree.text(cgroup.join("blkio.throttle.io_serviced"))?, ["Total"])[0],
        }
    }

    fn cpu_micros(&self, cgroup: &Path) -> Option<u64> {
        match &self.cpuacct {
            Some(tree) => Some(tree.number(cgroup.join("cpuacct.usage"))? / 1000),
            None => values_of(
                &self.unified.as_ref().unwrap_or(&self.main).text(cgroup.join("cpu.stat"))?,
                ["usage_usec"],
            )[0],
        }
    }
}

pub fn subdirectories(folder: &Path) -> Vec<OsString> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.file_name()).collect()
}

/// A cgroup's path as people and procfs write it.
pub fn display(cgroup: &Path) -> String {
    PathBuf::from("/").join(cgroup).to_string_lossy().into_owned()
}
