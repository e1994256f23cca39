//! Which cgroup hierarchies the host has, and what their files are called. The
//! differences between v1, v2 and hybrid end here.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    io::DeviceCounts,
    stat::{Stat, parse_v1, parse_v2},
};
use crate::{
    sample::{Cgroup, Counter, Memory, Problem, units::Bytes},
    sources::{
        file::{Directory, OpenFile, values_of},
        numa::parse_node_list,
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
    cpuset: Option<Directory>,
    /// The machine's NUMA nodes as a mask, if it has several.
    numa_nodes: Option<u64>,
}

impl Hierarchy {
    pub fn find(host_root: &Path, numa_nodes: Option<u64>) -> Result<Self, Problem> {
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
        let [freezer, cpuacct, pids, cpuset] = ["freezer", "cpuacct", "pids", "cpuset"].map(v1);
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
                cpuset,
                numa_nodes,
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
            cpuset,
            numa_nodes,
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

    /// Reads what is set for the cgroup at `path`: its limits, swappiness and NUMA nodes.
    pub fn read_settings(&self, path: &Path, cgroup: &mut Cgroup) {
        let number = |file| self.main.number(path.join(file));
        let limit = |file| number(file).filter(|&limit| limit < UNLIMITED).map(Bytes);
        if self.is_v1 {
            cgroup.limit = limit("memory.limit_in_bytes");
            // memsw limits RAM and swap together.
            cgroup.swap_limit =
                cgroup.limit.and_then(|ram| Some(limit("memory.memsw.limit_in_bytes")? - ram));
            cgroup.swappiness = number("memory.swappiness").and_then(|it| it.try_into().ok());
        } else {
            [cgroup.limit, cgroup.high, cgroup.swap_limit] =
                ["memory.max", "memory.high", "memory.swap.max"].map(limit);
        }
        cgroup.numa_nodes = self.allowed_numa_nodes(path);
    }

    /// A cgroup without a cpuset of its own is bound by its nearest ancestor's.
    fn allowed_numa_nodes(&self, path: &Path) -> Option<u64> {
        let machine = self.numa_nodes?;
        let (tree, files): (_, &[_]) = match &self.cpuset {
            // Linux 3.10 has only the second.
            Some(v1) => (v1, &["cpuset.effective_mems", "cpuset.mems"]),
            None => (self.unified.as_ref().unwrap_or(&self.main), &["cpuset.mems.effective"]),
        };
        let mut paths =
            path.ancestors().flat_map(|cgroup| files.iter().map(|file| cgroup.join(file)));
        let allowed = machine & paths.find_map(|file| parse_node_list(&tree.text(file)?))?;
        (allowed != machine && allowed != 0).then_some(allowed)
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
        let parse = if self.is_v1 { parse_v1 } else { parse_v2 };
        let read = |file: &str| self.main.number(cgroup.join(file)).map(Bytes);
        let parsed =
            self.main.text(cgroup.join("memory.stat")).and_then(|text| parse(&text, node, read));
        let mut stat = parsed.or_else(|| self.usage(cgroup).map(|_| Stat::default()))?;
        let psi_tree = if self.is_v1 { self.unified.as_ref() } else { Some(&self.main) };
        for (counter, file) in
            [(Counter::PressureMemory, "memory.pressure"), (Counter::PressureIo, "io.pressure")]
        {
            let text = psi_tree.and_then(|tree| tree.text(cgroup.join(file)));
            if let Some(stalled) = text.and_then(|text| pressure::parse(&text).some) {
                stat.counters.add(counter, stalled.as_micros() as u64);
            }
        }
        if let Some(micros) = self.cpu_micros(cgroup) {
            stat.counters.add(Counter::CpuTime, micros);
        }
        let io_tree = self.io.as_ref().unwrap_or(&self.main);
        let io = ["io.stat", "blkio.throttle.io_serviced"]
            .into_iter()
            .find_map(|file| io_tree.text(cgroup.join(file)));
        Some(Stat { io: io.map(|text| DeviceCounts::parse(&text)), ..stat })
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
