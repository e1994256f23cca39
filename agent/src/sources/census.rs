//! The node's processes: which are its daemons, and which are each cgroup's largest.
//!
//! Distributions put the daemons in all kinds of cgroups, so they are found by name.

use std::{cmp::Reverse, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    cgroups::pod_of,
    file::{Folder, pages},
    threads::{numbered, path_under},
};
use crate::sample::{Process, Processes};

/// How many processes of a cgroup are listed.
const LISTED: usize = 5;

/// A process can be moved or renamed, and its PID reused, so once in this many
/// rounds it is identified anew.
const TRUSTED_ROUNDS: u32 = 15;

/// In a pod, these are some tenant's copy and not the node's.
const ON_THE_HOST: [&str; 8] =
    ["kubelet", "k3s-server", "k3s-agent", "k3s", "rke2", "containerd", "crio", "dockerd"];

/// By the cgroup's path in procfs.
pub type Residents = FxHashMap<Arc<str>, Processes>;

pub struct Census {
    proc: Arc<Folder>,
    controller: &'static str,
    known: FxHashMap<u32, Identity>,
    round: u32,
}

pub struct Identity {
    pub name: Box<str>,
    pub cgroup: Arc<str>,
    is_daemon: bool,
    /// Another program has another size.
    code_pages: Option<u64>,
}

impl Census {
    pub fn new(proc: Arc<Folder>, controller: &'static str) -> Self {
        Self { proc, controller, known: FxHashMap::default(), round: 0 }
    }

    pub fn daemons(&self) -> impl Iterator<Item = (u32, &Identity)> {
        self.known.iter().filter(|(_, it)| it.is_daemon).map(|(&pid, identity)| (pid, identity))
    }

    /// It reads only `statm` of a process that it knows. `cgroup` takes a global lock.
    pub fn take(&mut self) -> Residents {
        self.round = self.round.wrapping_add(1);
        let mut before = std::mem::take(&mut self.known);
        let mut paths: FxHashSet<_> = before.values().map(|known| known.cgroup.clone()).collect();
        let mut residents = Residents::default();
        for pid in numbered(self.proc.path()) {
            let statm = self.proc.text(format!("{pid}/statm")).unwrap_or_default();
            let field = |index| statm.split(' ').nth(index)?.parse::<u64>().ok();
            let [size, resident, code_pages] = [0, 1, 3].map(field);
            // Kernel threads and zombies have no memory.
            if size == Some(0) {
                continue;
            }
            let is_due = pid.wrapping_add(self.round).is_multiple_of(TRUSTED_ROUNDS);
            let trusted = before
                .remove(&pid)
                .filter(|known| known.code_pages == code_pages && !known.is_daemon && !is_due);
            let Some(identity) = trusted.or_else(|| self.identify(pid, &mut paths)) else {
                continue;
            };
            if let Some(resident) = resident.map(pages) {
                let process = Process { pid, name: identity.name.to_string(), resident };
                admit(residents.entry(identity.cgroup.clone()).or_default(), process);
            }
            self.known.insert(pid, Identity { code_pages, ..identity });
        }
        residents
    }

    fn identify(&self, pid: u32, paths: &mut FxHashSet<Arc<str>>) -> Option<Identity> {
        let name: Box<str> = self.proc.text(format!("{pid}/comm"))?.trim_end().into();
        let membership = self.proc.text(format!("{pid}/cgroup"))?;
        let path = path_under(&membership, self.controller).unwrap_or("/");
        let cgroup = paths.get(path).cloned().unwrap_or_else(|| path.into());
        paths.insert(cgroup.clone());
        let is_daemon = (pid == 1 || &*name == "etcd" || ON_THE_HOST.contains(&&*name))
            // The cluster's etcd is a static pod, which has a hash in place of a UID.
            && match pod_of(path) {
                Some(uid) => &*name == "etcd" && !uid.contains('-'),
                None => !self.is_in_a_container(pid)?,
            };
        Some(Identity { name, cgroup, is_daemon, code_pages: None })
    }

    /// Such as a CI job's dockerd. It has a PID in a second namespace.
    fn is_in_a_container(&self, pid: u32) -> Option<bool> {
        let status = self.proc.text(format!("{pid}/status"))?;
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
        Some(pids.split_ascii_whitespace().count() > 1)
    }
}

fn admit(processes: &mut Processes, process: Process) {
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

    fn empty() -> (Proc, Census) {
        let folder = tempfile::tempdir().unwrap();
        let census = Census::new(Arc::new(Folder::open(folder.path().into()).unwrap()), "");
        (Proc(folder), census)
    }

    #[test]
    fn a_tenants_copy_of_a_daemon_is_not_the_nodes() {
        let (proc, mut census) = empty();
        let pod = |uid: &str| format!("/kubepods/burstable/pod{uid}/{}", "c".repeat(64));
        let tenant = pod("00000000-aaaa-bbbb-cccc-dddddddddddd");
        proc.start(10, "kubelet", "/podruntime/kubelet", false);
        proc.start(11, "etcd", &pod(&"a".repeat(32)), true);
        proc.start(20, "etcd", &tenant, true);
        proc.start(21, "containerd", &tenant, false);
        proc.start(22, "dockerd", "/system.slice/ci-job.scope", true);
        census.take();
        let mut daemons: Vec<_> = census.daemons().map(|(pid, _)| pid).collect();
        daemons.sort_unstable();
        assert_eq!(daemons, [10, 11]);
    }

    #[test]
    fn the_largest_are_listed_and_an_exec_is_noticed() {
        let (proc, mut census) = empty();
        (100..110).for_each(|pid| proc.start(pid, "sh", "/a", false));
        census.take();
        proc.start(109, "postgres", "/a", false);
        let Processes { count, largest } = census.take().remove("/a").unwrap();
        assert_eq!((count, largest.len()), (10, LISTED));
        assert_eq!(largest[0], Process { pid: 109, name: "postgres".into(), resident: pages(109) });
    }
}
