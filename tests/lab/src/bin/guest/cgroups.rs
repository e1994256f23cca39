//! Lays cgroups and log links out as systemd and the kubelet do.

use std::{
    fs::{self, File},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use foreshock_lab::plan::{Cgroups, MIB, Workload};
use nix::mount::{MsFlags, mount};

use crate::sys;

const BASE: &str = "/sys/fs/cgroup";

pub fn mount_fs(kind: &str, at: &str, options: &str) -> Result<()> {
    fs::create_dir_all(at)?;
    mount(Some(kind), at, Some(kind), MsFlags::empty(), Some(options))
        .with_context(|| format!("mount {at}"))
}

/// Makes v2's `controllers` available to the cgroup, from the root down.
fn enable_controllers(path: &str, controllers: &str) -> Result<()> {
    let ancestors: Vec<_> = Path::new(path).ancestors().skip(1).collect();
    for ancestor in ancestors.into_iter().rev() {
        fs::write(Path::new(BASE).join(ancestor).join("cgroup.subtree_control"), controllers)?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Layout(pub Cgroups);

impl Layout {
    pub fn mount(self) -> Result<()> {
        if self.0 == Cgroups::V2 {
            return mount_fs("cgroup2", BASE, "");
        }
        mount_fs("tmpfs", BASE, "")?;
        for controller in ["memory", "blkio", "freezer", "cpu,cpuacct", "pids"] {
            mount_fs("cgroup", &format!("{BASE}/{controller}"), controller)?;
        }
        fs::write(format!("{BASE}/memory/memory.use_hierarchy"), "1")?;
        // Shifts the ids, so that the same path has another one in each hierarchy.
        fs::create_dir(format!("{BASE}/blkio/spacer"))?;
        if self.0 == Cgroups::Hybrid {
            mount_fs("cgroup2", &format!("{BASE}/unified"), "")?;
        }
        Ok(())
    }

    fn roots(self) -> Vec<PathBuf> {
        let names: &[_] = match self.0 {
            Cgroups::V2 => &[""],
            Cgroups::V1 => &["memory", "blkio", "freezer", "cpu,cpuacct", "pids"],
            Cgroups::Hybrid => &["memory", "blkio", "freezer", "cpu,cpuacct", "pids", "unified"],
        };
        names.iter().map(|name| Path::new(BASE).join(name)).collect()
    }

    pub fn kubepods(self) -> &'static str {
        if self.0 == Cgroups::V2 { "kubepods.slice" } else { "kubepods" }
    }

    /// Makes the cgroup of a service, or of a pod's container in its `generation`.
    /// v2 guests get the systemd driver's paths, and the others cgroupfs's.
    pub fn make(
        self,
        workload: &Workload,
        generation: usize,
        limit_mib: Option<usize>,
    ) -> Result<String> {
        let path = match workload {
            Workload::Service(name) => format!("system.slice/{name}.service"),
            Workload::Pod(name) => {
                let hash =
                    |salt: usize| BuildHasherDefault::<DefaultHasher>::new().hash_one((name, salt));
                let uid = format!("{:08x}-0000-4000-8000-{:012x}", hash(0) >> 32, hash(0) >> 16);
                let (sandbox, id) = (
                    format!("{:016x}", hash(1)).repeat(4),
                    format!("{:016x}", hash(2 + generation)).repeat(4),
                );
                let container = |id: &str| match self.0 {
                    Cgroups::V2 => format!(
                        "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice/cri-containerd-{id}.scope",
                        uid.replace('-', "_")
                    ),
                    _ => format!("kubepods/burstable/pod{uid}/{id}"),
                };
                self.create(&container(&sandbox))?;
                let link = format!("/var/log/containers/{name}_lab_app-{id}.log");
                let _ = fs::remove_file(&link);
                std::os::unix::fs::symlink(
                    format!("/var/log/pods/lab_{name}_{uid}/app/{generation}.log"),
                    link,
                )?;
                container(&id)
            }
        };
        self.create(&path)?;
        if let Some(mib) = limit_mib {
            self.limit(&path, mib)?;
        }
        Ok(path)
    }

    pub fn create(self, path: &str) -> Result<()> {
        for root in self.roots() {
            fs::create_dir_all(root.join(path))?;
        }
        if self.0 == Cgroups::V2 {
            enable_controllers(path, "+memory +io +cpu +pids")?;
        }
        Ok(())
    }

    pub fn remove(self, path: &str) {
        for root in self.roots() {
            let _ = fs::remove_dir(root.join(path));
        }
    }

    pub fn limit(self, path: &str, mib: usize) -> Result<()> {
        let file = if self.0 == Cgroups::V2 { "memory.max" } else { "memory.limit_in_bytes" };
        Ok(fs::write(self.roots()[0].join(path).join(file), (mib * MIB).to_string())?)
    }

    /// Only v2 has `memory.high`.
    pub fn throttle(self, path: &str, mib: usize) -> Result<()> {
        Ok(fs::write(format!("{BASE}/{path}/memory.high"), (mib * MIB).to_string())?)
    }

    /// Binds the cgroup's memory to a NUMA node, on v2.
    pub fn bind(self, path: &str, node: usize) -> Result<()> {
        enable_controllers(path, "+cpuset")?;
        Ok(fs::write(format!("{BASE}/{path}/cpuset.mems"), node.to_string())?)
    }

    /// On v2's scale, where the default is 100.
    pub fn weigh(self, path: &str, weight: u32) -> Result<()> {
        Ok(match self.0 {
            Cgroups::V2 => fs::write(format!("{BASE}/{path}/cpu.weight"), weight.to_string()),
            _ => fs::write(
                format!("{BASE}/cpu,cpuacct/{path}/cpu.shares"),
                (weight * 1024 / 100).to_string(),
            ),
        }?)
    }

    pub fn pause(self, path: &str) -> Result<()> {
        Ok(match self.0 {
            Cgroups::V2 => fs::write(format!("{BASE}/{path}/cgroup.freeze"), "1"),
            _ => fs::write(format!("{BASE}/freezer/{path}/freezer.state"), "FROZEN"),
        }?)
    }

    /// Moves this process to where the cgroup is charged for its memory.
    pub fn join(self, path: &str) -> Result<()> {
        Ok(fs::write(self.roots()[0].join(path).join("cgroup.procs"), "0")?)
    }

    /// A command that runs in the cgroup.
    pub fn command(self, path: &str, program: &str) -> Result<Command> {
        let open =
            |root: PathBuf| File::options().write(true).open(root.join(path).join("cgroup.procs"));
        let mut command = Command::new(program);
        sys::join_before_exec(
            &mut command,
            self.roots().into_iter().map(open).collect::<Result<_, _>>()?,
        );
        Ok(command)
    }
}
