//! Pods as real cgroups with a process in each, and a host root that names them.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::Result;
use foreshock_lab::process::Running;

use super::loads;

/// More would saturate a small machine, and measure only that.
const MOST_BUSY: u32 = 250;

const TOP: &str = "bench-kubepods";

pub struct Node {
    pub root: tempfile::TempDir,
    /// The one with the memory controller comes first.
    hierarchies: Vec<PathBuf>,
    processes: Vec<Running>,
    pods: Vec<u32>,
}

/// The paths of a pod's cgroups and of its log link.
struct Pod {
    own: String,
    sandbox: String,
    container: String,
    link: String,
    log: String,
}

impl Pod {
    fn numbered(number: u32) -> Self {
        let uid = format!("{number:08x}-0000-4000-8000-000000000000");
        let (own, id) = (format!("{TOP}/burstable/pod{uid}"), format!("c{number:063x}"));
        Self {
            sandbox: format!("{own}/5{number:063x}"),
            container: format!("{own}/{id}"),
            own,
            link: format!("var/log/containers/web-{number}_bench_app-{id}.log"),
            log: format!("/var/log/pods/bench_web-{number}_{uid}/app/0.log"),
        }
    }
}

impl Node {
    pub fn new(pods: u32, busy: bool) -> Result<Self> {
        let base = Path::new("/sys/fs/cgroup");
        let mut hierarchies = match base.join("memory").exists() {
            true => ["memory", "cpuacct", "blkio", "pids"].map(|name| base.join(name)).to_vec(),
            false => vec![base.to_owned()],
        };
        hierarchies.retain(|hierarchy| hierarchy.exists());
        let (processes, root) = (Vec::new(), tempfile::tempdir()?);
        let mut node = Self { root, hierarchies, processes, pods: Vec::new() };
        fs::create_dir_all(node.root.path().join("var/log/containers"))?;
        for folder in ["proc", "sys"] {
            symlink(Path::new("/").join(folder), node.root.path().join(folder))?;
        }
        node.make(TOP)?;
        node.make(&format!("{TOP}/burstable"))?;
        for number in 0..pods {
            node.add_pod(number)?;
            let Pod { sandbox, container, .. } = Pod::numbered(number);
            let tenant = if busy && number < MOST_BUSY { "busy" } else { "idle" };
            for (cgroup, tenant) in [(sandbox, "sandbox"), (container, tenant)] {
                let mut command = loads::command("tenant")?;
                command.arg(tenant).args(node.everywhere(&cgroup));
                node.processes.push(Running(command.spawn()?));
            }
        }
        Ok(node)
    }

    /// Makes a pod's three cgroups, and returns the container's.
    pub fn add_pod(&mut self, number: u32) -> Result<PathBuf> {
        let pod = Pod::numbered(number);
        self.pods.push(number);
        [&pod.own, &pod.sandbox, &pod.container]
            .into_iter()
            .try_for_each(|path| self.make(path))?;
        symlink(pod.log, self.root.path().join(pod.link))?;
        Ok(self.hierarchies[0].join(pod.container))
    }

    /// Removes the pods that were added after the first `kept`.
    pub fn keep_pods(&mut self, kept: usize) {
        for pod in self.pods.split_off(kept).into_iter().map(Pod::numbered) {
            let _ = fs::remove_file(self.root.path().join(pod.link));
            [pod.container, pod.sandbox, pod.own].iter().for_each(|path| self.remove(path));
        }
    }

    /// A cgroup that lasts.
    pub fn first_container(&self) -> PathBuf {
        self.hierarchies[0].join(Pod::numbered(0).container)
    }

    fn everywhere(&self, path: &str) -> impl Iterator<Item = PathBuf> {
        self.hierarchies.iter().map(move |hierarchy| hierarchy.join(path))
    }

    fn make(&self, path: &str) -> Result<()> {
        for cgroup in self.everywhere(path) {
            let controllers = cgroup.with_file_name("cgroup.subtree_control");
            if controllers.exists() {
                fs::write(controllers, "+memory +io +pids")?;
            }
            fs::create_dir_all(cgroup)?;
        }
        Ok(())
    }

    fn remove(&self, path: &str) {
        self.everywhere(path).for_each(|cgroup| drop(fs::remove_dir(cgroup)));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.processes.clear();
        self.keep_pods(0);
        self.remove(&format!("{TOP}/burstable"));
        self.remove(TOP);
    }
}
