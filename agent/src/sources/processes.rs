//! The node's processes: which are its daemons, and which are each cgroup's largest.
//!
//! Distributions put the daemons in all kinds of cgroups, so they are found by name.

use std::{cmp::Reverse, sync::Arc};

use procfs_core::{ProcessCGroups, process::StatM};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    cgroups::pod_of,
    file::{Directory, pages},
    threads::{numbered, path_under},
};
use crate::sample::{Process, Processes};

/// How many processes of a cgroup are listed. It is a choice of display.
const LISTED: usize = 5;

/// A process can be moved or renamed, and its PID reused, so its name and cgroup are read again
/// once in this many scans. A guess.
const IDENTIFY_EVERY: u32 = 15;

/// The node's daemons by process name. Inside a pod, such a process is a tenant's own copy.
const HOST_DAEMONS: [&str; 8] =
    ["kubelet", "k3s-server", "k3s-agent", "k3s", "rke2", "containerd", "crio", "dockerd"];

/// By the cgroup's path in procfs.
pub type ProcessesByCgroup = FxHashMap<Arc<str>, Processes>;

pub struct ProcessScanner {
    proc: Arc<Directory>,
    controller: &'static str,
    known: FxHashMap<u32, Identity>,
    round: u32,
}

pub struct Identity {
    pub name: Box<str>,
    pub cgroup: Arc<str>,
    is_daemon: bool,
    /// The size of its code. A change shows that the process has run another program.
    code_pages: Option<u64>,
}

impl ProcessScanner {
    pub fn new(proc: Arc<Directory>, controller: &'static str) -> Self {
        Self { proc, controller, known: FxHashMap::default(), round: 0 }
    }

    pub fn daemons(&self) -> impl Iterator<Item = (u32, &Identity)> {
        self.known.iter().filter(|(_, it)| it.is_daemon).map(|(&pid, identity)| (pid, identity))
    }

    /// Of a process that it has seen before it reads only `statm`, because reading
    /// `/proc/PID/cgroup` takes a global lock.
    pub fn scan(&mut self) -> ProcessesByCgroup {
        self.round = self.round.wrapping_add(1);
        let mut before = std::mem::take(&mut self.known);
        let mut paths: FxHashSet<_> = before.values().map(|known| known.cgroup.clone()).collect();
        let mut by_cgroup = ProcessesByCgroup::default();
        for pid in numbered(self.proc.path()) {
            let statm = self.proc.parse::<StatM>(format!("{pid}/statm"));
            let (resident, code_pages) = statm.map(|statm| (statm.resident, statm.text)).unzip();
            // Kernel threads and zombies have no memory.
            if statm.is_some_and(|statm| statm.size == 0) {
                continue;
            }
            let is_due = pid.wrapping_add(self.round).is_multiple_of(IDENTIFY_EVERY);
            let cached = before
                .remove(&pid)
                .filter(|known| known.code_pages == code_pages && !known.is_daemon && !is_due);
            let Some(identity) = cached.or_else(|| self.identify(pid, &mut paths)) else {
                continue;
            };
            if let Some(resident) = resident.map(pages) {
                let process = Process { pid, name: identity.name.to_string(), resident };
                add_process(by_cgroup.entry(identity.cgroup.clone()).or_default(), process);
            }
            self.known.insert(pid, Identity { code_pages, ..identity });
        }
        by_cgroup
    }

    fn identify(&self, pid: u32, paths: &mut FxHashSet<Arc<str>>) -> Option<Identity> {
        let name: Box<str> = self.proc.text(format!("{pid}/comm"))?.trim_end().into();
        let membership = self.proc.parse::<ProcessCGroups>(format!("{pid}/cgroup"))?;
        let path = path_under(&membership, self.controller).unwrap_or("/");
        let cgroup = paths.get(path).cloned().unwrap_or_else(|| path.into());
        paths.insert(cgroup.clone());
        let is_daemon = (pid == 1 || &*name == "etcd" || HOST_DAEMONS.contains(&&*name))
            // The cluster's etcd is a static pod, which has a hash in place of a UID.
            && match pod_of(path) {
                Some(uid) => &*name == "etcd" && !uid.contains('-'),
                None => !self.is_in_a_container(pid)?,
            };
        Some(Identity { name, cgroup, is_daemon, code_pages: None })
    }

    /// Whether the process has a PID in a second namespace, as a CI job's own dockerd does.
    fn is_in_a_container(&self, pid: u32) -> Option<bool> {
        let status = self.proc.text(format!("{pid}/status"))?;
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
        Some(pids.split_ascii_whitespace().count() > 1)
    }
}

fn add_process(processes: &mut Processes, process: Process) {
    processes.count += 1;
    processes.largest.reserve_exact(1);
    processes.largest.push(process);
    processes.largest.sort_by_key(|process| (Reverse(process.resident), process.pid));
    processes.largest.truncate(LISTED);
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Proc(tempfile::TempDir);

    impl Proc {
        fn start(&self, pid: u32, name: &str, cgroup: &str, nested: bool) {
            let folder = self.0.path().join(pid.to_string());
            std::fs::create_dir_all(&folder).unwrap();
            for (file, text) in [
                ("comm", name.to_owned()),
                ("cgroup", format!("0::{cgroup}")),
                ("statm", format!("900 {pid} 0 {} 0 1 0", name.len())),
                ("status", format!("NSpid:\t{pid}{}", if nested { "\t1" } else { "" })),
            ] {
                std::fs::write(folder.join(file), text + "\n").unwrap();
            }
        }
    }

    fn empty() -> (Proc, ProcessScanner) {
        let folder = tempfile::tempdir().unwrap();
        let scanner =
            ProcessScanner::new(Arc::new(Directory::open(folder.path().into()).unwrap()), "");
        (Proc(folder), scanner)
    }

    #[test]
    fn a_tenants_copy_of_a_daemon_is_not_the_nodes() {
        let (proc, mut scanner) = empty();
        let pod = |uid: &str| format!("/kubepods/burstable/pod{uid}/{}", "c".repeat(64));
        let tenant = pod("00000000-aaaa-bbbb-cccc-dddddddddddd");
        proc.start(10, "kubelet", "/podruntime/kubelet", false);
        proc.start(11, "etcd", &pod(&"a".repeat(32)), true);
        proc.start(20, "etcd", &tenant, true);
        proc.start(21, "containerd", &tenant, false);
        proc.start(22, "dockerd", "/system.slice/ci-job.scope", true);
        scanner.scan();
        let mut daemons: Vec<_> = scanner.daemons().map(|(pid, _)| pid).collect();
        daemons.sort_unstable();
        assert_eq!(daemons, [10, 11]);
    }

    #[test]
    fn the_largest_are_listed_and_an_exec_is_noticed() {
        let (proc, mut scanner) = empty();
        (100..110).for_each(|pid| proc.start(pid, "sh", "/a", false));
        scanner.scan();
        proc.start(109, "postgres", "/a", false);
        let Processes { count, largest } = scanner.scan().remove("/a").unwrap();
        assert_eq!((count, largest.len()), (10, LISTED));
        assert_eq!(largest[0], Process { pid: 109, name: "postgres".into(), resident: pages(109) });
    }
}
