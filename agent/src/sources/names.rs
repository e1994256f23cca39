//! Pod and container names, from the links that the kubelet keeps for log shippers:
//!
//! ```text
//! /var/log/containers/<pod>_<namespace>_<container>-<id>.log
//!   -> /var/log/pods/<namespace>_<pod>_<uid>/<container>/0.log
//! ```
//!
//! No log is opened. The folder is on a disk, so it is read on a worker.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustc_hash::FxHashMap;

use crate::sample::Problem;

/// A link's name is cut at 251 characters. A shorter rest of the id than this
/// could as well match the pod's sandbox: four hex digits do so once in 65,536 pods.
const SHORTEST_ID: usize = 4;

/// File times are coarse, so a second change within this time may leave a directory's as it is.
/// It is twice the one second that the coarsest Linux filesystems resolve.
const MTIME_RESOLUTION: Duration = Duration::from_secs(2);

/// Pods by their UID.
pub type Names = FxHashMap<String, PodNames>;

#[derive(Debug, Default)]
pub struct PodNames {
    pub namespace: String,
    pub pod: String,
    /// The start of a container's id, and its name.
    containers: Vec<(String, String)>,
}

impl PodNames {
    pub fn container(&self, id: &str) -> Option<&str> {
        let found = self.containers.iter().find(|(start, _)| id.starts_with(start));
        found.map(|(_, name)| name.as_str())
    }
}

pub struct NameReader {
    links: PathBuf,
    read_version: Option<SystemTime>,
}

impl NameReader {
    pub fn new(host_root: &Path) -> Self {
        Self { links: host_root.join("var/log/containers"), read_version: None }
    }

    /// The names, or `None` if no link has changed since the last call.
    pub fn read(&mut self) -> Result<Option<Names>, Problem> {
        self.scan().map_err(|error| {
            let links = self.links.display();
            Problem::new("pods are shown by their cgroup path")
                .with_fix(format!("mount the host's /var/log/containers at {links}"))
                .with_error(error)
        })
    }

    fn scan(&mut self) -> std::io::Result<Option<Names>> {
        let version = self.links.metadata()?.modified()?;
        if self.read_version == Some(version) {
            return Ok(None);
        }
        let mut names = Names::default();
        for entry in self.links.read_dir()?.flatten() {
            if let Ok(target) = entry.path().read_link() {
                add(&mut names, &entry.file_name().to_string_lossy(), &target.to_string_lossy());
            }
        }
        let fresh = version.elapsed().is_ok_and(|age| age < MTIME_RESOLUTION);
        self.read_version = (!fresh).then_some(version);
        Ok(Some(names))
    }
}

fn add(names: &mut Names, link: &str, target: &str) -> Option<()> {
    let link = link.strip_suffix(".log")?;
    let mut folders = target.rsplit('/').skip(1);
    let (container, pod_folder) = (folders.next()?, folders.next()?);
    let (namespace, pod, uid) = match pod_folder.split('_').collect::<Vec<_>>()[..] {
        [namespace, pod, uid] => (namespace, pod, uid),
        // Before Kubernetes 1.14 the folder is the UID alone.
        [uid] => {
            let mut words = link.split('_');
            let pod = words.next()?;
            (words.next()?, pod, uid)
        }
        _ => return None,
    };
    let entry = names.entry(uid.to_owned()).or_default();
    (entry.namespace, entry.pod) = (namespace.to_owned(), pod.to_owned());
    let id = link.strip_prefix(&format!("{pod}_{namespace}_{container}-"))?;
    (id.len() >= SHORTEST_ID).then(|| entry.containers.push((id.to_owned(), container.to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_from(link: &str, target: &str) -> PodNames {
        let mut names = Names::default();
        add(&mut names, link, target);
        names.remove("uid").unwrap()
    }

    #[test]
    fn a_cut_link_still_names_the_container() {
        let names =
            names_from("web-1_shop_app-abcdef.log", "/var/log/pods/shop_web-1_uid/app/3.log");
        assert_eq!(names.container("abcdef0123"), Some("app"));
        assert_eq!(names.container("ffffff0123"), None);
    }

    #[test]
    fn a_link_cut_before_the_id_still_names_the_pod() {
        let names = names_from("web-1_sh.log", "/var/log/pods/shop_web-1_uid/app/0.log");
        assert_eq!((names.namespace.as_str(), names.pod.as_str()), ("shop", "web-1"));
        assert_eq!(names.container("abcdef"), None);
    }

    #[test]
    fn an_old_kubelet_has_the_names_in_the_link_alone() {
        let names = names_from("web-1_shop_app-abcdef.log", "/var/log/pods/uid/app/0.log");
        assert_eq!((names.namespace.as_str(), names.pod.as_str()), ("shop", "web-1"));
        assert_eq!(names.container("abcdef"), Some("app"));
    }
}
