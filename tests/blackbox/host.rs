//! A host tree of 8 GiB, written by hand.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{FORESHOCK, agent::Agent};

pub const MIB: f64 = (1 << 20) as f64;

pub struct Host {
    root: tempfile::TempDir,
    is_v1: bool,
}

impl Host {
    pub fn v2() -> Self {
        let host = Self::bare(false);
        host.write("sys/fs/cgroup/cgroup.controllers", "cpu io memory\n");
        host.write(
            "proc/pressure/memory",
            "some avg10=0.00 avg60=0.00 avg300=0.00 total=2500000\n",
        );
        host
    }

    /// Shaped like CentOS 7: cgroup v1, no PSI, and no refault counters.
    pub fn v1() -> Self {
        let host = Self::bare(true);
        host.write("sys/fs/cgroup/cpuacct,memory/tasks", "");
        host
    }

    fn bare(is_v1: bool) -> Self {
        let host = Self { root: tempfile::tempdir().unwrap(), is_v1 };
        host.set_used(1000);
        host.write("proc/sys/kernel/random/boot_id", "first\n");
        host.write("proc/vmstat", "pgsteal_kswapd_normal 0\npswpin 0\n");
        host.write("proc/loadavg", "0.10 0.20 0.30 1/321 4000\n");
        host.write("proc/diskstats", "8 0 sda 5 0 8 1 0 0 0 0 0 7 1\n");
        host.write("sys/block/sda/size", "1\n");
        host.write("proc/1/task/1/status", "Name:\tinit\nState:\tS (sleeping)\n");
        fs::create_dir_all(host.path("var/log/containers")).unwrap();
        host
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(path)
    }

    /// Readers see the old text or the new, as with the kernel's files.
    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
        let (path, draft) = (self.path(path), self.path("draft"));
        fs::write(&draft, text).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    pub fn set_used(&self, mib: u64) {
        let (used, free) = (mib * 1024, (8192 - 200 - mib) * 1024);
        let cache = "Active(file): 204800 kB\nInactive(file): 0 kB\nMapped: 204800 kB";
        self.write(
            "proc/meminfo",
            format!("MemTotal: 8388608 kB\nMemFree: {free} kB\n{cache}\nAnonPages: {used} kB\n"),
        );
    }

    pub fn cgroup(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path(if self.is_v1 { "sys/fs/cgroup/cpuacct,memory" } else { "sys/fs/cgroup" })
            .join(path)
    }

    /// Makes the cgroup and each of its ancestors hold this much anonymous memory.
    pub fn set_heap(&self, cgroup: impl AsRef<Path>, mib: u64) {
        let bytes = mib << 20;
        for cgroup in cgroup
            .as_ref()
            .ancestors()
            .filter(|path| *path != Path::new(""))
            .map(|path| self.cgroup(path))
        {
            let (usage, stat) = match self.is_v1 {
                true => (
                    "memory.usage_in_bytes",
                    format!(
                        "total_cache 0\ntotal_rss {bytes}\ntotal_inactive_file 0\ntotal_active_file 0\n"
                    ),
                ),
                false => (
                    "memory.current",
                    format!(
                        "anon {bytes}\nfile 0\nactive_file 0\ninactive_file 0\nworkingset_refault_file 0\n"
                    ),
                ),
            };
            self.write(cgroup.join("memory.stat"), stat);
            self.write(cgroup.join(usage), format!("{bytes}\n"));
        }
    }

    /// Links the container `app` of a pod in the namespace `shop`.
    pub fn link(&self, pod: &str, uid: &str, id: &str) {
        let link = self.path(format!("var/log/containers/{pod}_shop_app-{id}.log"));
        std::os::unix::fs::symlink(format!("/var/log/pods/shop_{pod}_{uid}/app/0.log"), link)
            .unwrap();
    }

    /// Adds a pod with a sandbox and a container, and returns the container's cgroup.
    pub fn add_pod(&self, name: &str, number: u32, mib: u64) -> String {
        let pod = format!("kubepods/burstable/pod{}", uid(number));
        self.link(name, &uid(number), &id(number));
        self.set_heap(format!("{pod}/{}", id(number + 1_000_000)), 0);
        let container = format!("{pod}/{}", id(number));
        self.set_heap(&container, mib);
        container
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(FORESHOCK);
        command.args(["run", "--no-ebpf", "--host-root"]).arg(self.root.path());
        command
    }

    pub fn agent(&self) -> Agent {
        Agent::start(&mut self.command())
    }
}

pub fn uid(number: u32) -> String {
    format!("{number:08x}-aaaa-bbbb-cccc-dddddddddddd")
}

pub fn id(number: u32) -> String {
    format!("{number:08x}").repeat(8)
}
