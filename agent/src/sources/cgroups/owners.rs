//! Finds the cgroup to charge for what the probes and procfs report.

use std::{path::PathBuf, time::Duration};

use rustc_hash::FxHashMap;

use super::{
    hierarchy::{display, subdirectories},
    node::{LINKS_OF_A_LEAF, Node},
    tree::Tree,
};
use crate::{
    sample::{CgroupId, units::Uptime},
    sources::file::Directory,
};

/// How long the cgroup that was found for an owner is remembered after its last use. A guess.
const CACHE_LIFETIME: Duration = Duration::from_secs(120);

/// A cgroup as a source names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Id(CgroupId),
    /// An id in a v1 IO hierarchy. Such ids collide with the main tree's.
    IoId(u64),
    /// A path from `/proc/PID/cgroup`.
    Path(std::sync::Arc<str>),
}

#[derive(Default)]
pub struct Owners {
    /// Owners that took a search, and removed cgroups with their nearest living ancestor. Each has
    /// the time of its last use.
    known: FxHashMap<Owner, (CgroupId, Uptime)>,
}

impl Owners {
    pub fn get(&mut self, tree: &Tree, owner: &Owner, now: Uptime) -> Option<CgroupId> {
        if let Owner::Id(id) = owner
            && tree.nodes.contains_key(id)
        {
            return Some(*id);
        }
        let (id, used_at) = self.known.get_mut(owner)?;
        *used_at = now;
        Some(*id)
    }

    pub fn unresolved(&mut self, tree: &Tree, owners: &[Owner], now: Uptime) -> Vec<Owner> {
        owners.iter().filter(|owner| self.get(tree, owner, now).is_none()).cloned().collect()
    }

    /// Looks for owners in a tree that has just been refreshed. What cannot be
    /// found came and went between two ticks, and is charged to the root.
    pub fn search(
        &mut self,
        tree: &Tree,
        io: Option<&Directory>,
        unresolved: Vec<Owner>,
        now: Uptime,
    ) {
        let by_path: FxHashMap<_, _> =
            tree.iter().map(|node| (node.path.as_str(), node.cgroup.info.id)).collect();
        let (mut io_paths, mut suffixes) = (None, None);
        for owner in unresolved {
            let found = match &owner {
                Owner::Id(id) if tree.nodes.contains_key(id) => continue,
                Owner::Id(_) => None,
                Owner::IoId(id) => {
                    let folder =
                        io_paths.get_or_insert_with(|| io.map(walk).unwrap_or_default()).get(id);
                    folder.and_then(|folder| {
                        folder.ancestors().find_map(|up| by_path.get(display(up).as_str()))
                    })
                }
                Owner::Path(path) => by_path.get(&**path).or_else(|| {
                    // From inside a cgroup namespace the path starts with `/../..`.
                    suffixes
                        .get_or_insert_with(|| by_suffix(tree))
                        .get(path.trim_start_matches("/.."))
                }),
            };
            self.known.insert(owner, (found.copied().unwrap_or(tree.root), now));
        }
    }

    /// A path that was not found may have come into being.
    pub fn retry_paths(&mut self, root: CgroupId) {
        self.known.retain(|owner, (id, _)| {
            *id != root || !matches!(owner, Owner::Path(path) if &**path != "/")
        });
    }

    /// A dead cgroup can still own writeback, so its parent inherits its charges.
    /// `removed` lists children before their parents.
    pub fn reassign(&mut self, removed: &[(CgroupId, CgroupId)], now: Uptime) {
        let mut ancestors = FxHashMap::default();
        for &(dead, parent) in removed.iter().rev() {
            ancestors.insert(dead, ancestors.get(&parent).copied().unwrap_or(parent));
        }
        self.known.retain(|owner, (id, used_at)| {
            let ancestor = ancestors.get(id).copied();
            *id = ancestor.unwrap_or(*id);
            // A path can come back as another cgroup.
            now.since(*used_at) < CACHE_LIFETIME
                && !(ancestor.is_some() && matches!(owner, Owner::Path(_)))
        });
        self.known.shrink_to(4 * self.known.len());
        self.known.extend(
            ancestors.into_iter().map(|(dead, ancestor)| (Owner::Id(dead), (ancestor, now))),
        );
    }
}

/// Every suffix of every path, with the cgroup nearest the root whose path ends in it.
fn by_suffix(tree: &Tree) -> FxHashMap<&str, CgroupId> {
    let mut nodes: Vec<_> = tree.iter().collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.path.len()));
    let ends = nodes.into_iter().flat_map(|Node { path, cgroup, .. }| {
        path.match_indices('/').map(|(start, _)| (&path[start..], cgroup.info.id))
    });
    ends.collect()
}

fn walk(hierarchy: &Directory) -> FxHashMap<u64, PathBuf> {
    let mut folders = FxHashMap::default();
    let mut stack = vec![PathBuf::new()];
    while let Some(folder) = stack.pop() {
        let Ok(inode) = hierarchy.stat(&folder) else { continue };
        if inode.st_nlink != LINKS_OF_A_LEAF as nix::libc::nlink_t {
            stack.extend(
                subdirectories(&hierarchy.path().join(&folder))
                    .into_iter()
                    .map(|name| folder.join(name)),
            );
        }
        folders.insert(inode.st_ino, folder);
    }
    folders
}
