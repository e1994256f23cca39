//! The cgroup tree, kept up to date for a few reads a tick.
//!
//! A cgroup's usage includes its children's, so while it does not change they need
//! only be read now and then.

use std::{
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

use nix::sys::stat::FileStat;
use rustc_hash::FxHashMap;

use super::{
    hierarchy::{Hierarchy, subdirectories},
    node::{LEAST_CHANGE, LINKS_OF_A_LEAF, Node, Reason, Walk},
};
use crate::sample::{
    CgroupId, CgroupInfo, Counters,
    units::{Bytes, Uptime},
};

/// How long one walk of the tree may take. The rest is read in the next tick. A guess.
const BUDGET: Duration = Duration::from_millis(250);

pub struct Tree {
    pub root: CgroupId,
    pub nodes: FxHashMap<CgroupId, Node>,
    /// Depth first.
    pub order: Vec<CgroupId>,
    /// What each new cgroup's counters start as: zero where a source counts.
    zero: Counters,
    walked: bool,
}

impl Tree {
    pub fn new(hierarchy: Option<&Hierarchy>, zero: Counters) -> Self {
        let inode = hierarchy.and_then(|hierarchy| hierarchy.main.stat("".as_ref()).ok());
        let root = CgroupId(inode.map_or(0, |inode| inode.st_ino));
        let node =
            Node::new(PathBuf::new(), CgroupInfo { id: root, ..CgroupInfo::default() }, zero, true);
        Self {
            root,
            nodes: FxHashMap::from_iter([(root, node)]),
            order: vec![root],
            zero,
            walked: false,
        }
    }

    pub fn node(&mut self, id: CgroupId) -> &mut Node {
        self.nodes.get_mut(&id).expect("ids in the tree have a node")
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Node> {
        self.order.iter().map(|id| &self.nodes[id])
    }

    /// Whether the kernel accounts nothing beneath it, so that figures that include
    /// its children are its own.
    pub fn is_leaf(&self, node: &Node) -> bool {
        node.children.iter().all(|child| self.nodes[child].cgroup.usage.is_none())
    }

    /// What a cgroup uses outside its children.
    pub fn own_usage(&self, node: &Node) -> Option<Bytes> {
        let children = node.children.iter().filter_map(|child| self.nodes[child].cgroup.usage);
        Some(node.cgroup.usage? - children.sum())
    }

    /// Reads what is due, or with `thorough` everything. Returns whether cgroups
    /// have come or gone.
    pub fn refresh(
        &mut self,
        hierarchy: &Hierarchy,
        now: Uptime,
        least_change: Bytes,
        thorough: bool,
    ) -> bool {
        let deadline = Instant::now() + BUDGET;
        let may_keep_open = self.nodes.len() < hierarchy.most_open_files;
        let mut walk = Walk {
            hierarchy,
            now,
            least_change,
            thorough,
            may_keep_open,
            deadline,
            changed: false,
            finished: true,
        };
        if let Ok(inode) = hierarchy.main.stat("".as_ref()) {
            self.node(self.root).links = inode.st_nlink as _;
        }
        // Recursion would let a deep tree overflow the sampler's small stack.
        let mut order = Vec::with_capacity(self.order.len());
        let mut stack = vec![self.root];
        while let Some(id) = stack.pop() {
            order.push(id);
            self.visit(id, &mut walk);
            stack.extend(self.nodes[&id].children.iter().rev());
        }
        self.order = order;
        self.walked |= walk.finished;
        walk.changed
    }

    /// Forgets the cgroups that the last refresh found gone, and returns each with
    /// its parent.
    pub fn remove_gone(&mut self) -> Vec<(CgroupId, CgroupId)> {
        if !self.nodes.values().any(|node| node.gone) {
            return Vec::new();
        }
        let mut removed = Vec::new();
        for &id in self.order.iter().rev() {
            let mut children =
                std::mem::take(&mut self.nodes.get_mut(&id).expect("in order").children);
            for child in children.extract_if(.., |child| self.nodes[child].gone).collect::<Vec<_>>()
            {
                self.nodes.remove(&child);
                removed.push((child, id));
            }
            self.nodes.get_mut(&id).expect("in order").children = children;
        }
        self.order.retain(|id| self.nodes.contains_key(id));
        self.nodes.shrink_to(2 * self.nodes.len());
        removed
    }

    fn visit(&mut self, id: CgroupId, walk: &mut Walk) {
        let node = self.node(id);
        // Slices are few, so each is read on every tick. A new pod or service then shows at once
        // in the link count of its slice's directory.
        let is_group = node.cgroup.info.role.is_group();
        if is_group && !node.gone && node.cgroup.info.depth > 0 && node.refreshed_at != walk.now {
            node.refresh(Reason::Check, walk);
        }
        let Some(reason) = node.children_are_due(walk) else { return };
        if !node.gone && Instant::now() > walk.deadline {
            walk.finished = false;
            return;
        }
        let (gone, mut links) = (node.gone, node.links);
        let (mut living, mut outside_children) = (0, node.cgroup.usage.unwrap_or_default());
        for child in node.children.clone() {
            let child = self.node(child);
            if !gone && child.refresh(reason, walk) {
                living += 1;
                outside_children = outside_children - child.cgroup.usage.unwrap_or_default();
            } else {
                (child.gone, child.cgroup.usage) = (true, Some(Bytes::ZERO));
                walk.changed = true;
            }
        }

        let node = self.node(id);
        node.children_read = Some((walk.now, node.cgroup.usage));
        // Usage that no known child accounts for may be a new child's.
        let before = std::mem::replace(&mut node.outside_children, outside_children);
        if outside_children > before + LEAST_CHANGE
            && let Ok(inode) = walk.hierarchy.main.stat(&node.folder)
        {
            links = inode.st_nlink as _;
            node.links = links;
        }
        if !gone && links != LINKS_OF_A_LEAF + living {
            self.discover(id, walk);
        }
    }

    fn discover(&mut self, parent: CgroupId, walk: &mut Walk) {
        let Node { folder, cgroup, .. } = &self.nodes[&parent];
        let (folder, depth) = (folder.clone(), cgroup.info.depth + 1);
        let main = &walk.hierarchy.main;
        for name in subdirectories(&main.path().join(&folder)) {
            let folder = folder.join(name);
            let Ok(inode) = main.stat(&folder) else { continue };
            let id = CgroupId(inode.st_ino);
            if self.nodes.contains_key(&id) {
                continue;
            }
            let born = if self.walked { walk.now } else { latest_creation_time(&inode, walk.now) };
            let info = CgroupInfo { id, depth, born, ..CgroupInfo::default() };
            let mut node = Node::new(folder, info, self.zero, !self.walked);
            node.read(&inode, walk);
            self.nodes.insert(id, node);
            self.node(parent).children.push(id);
            walk.changed = true;
        }
    }
}

/// The kernel sets a cgroup's ctime when its inode is first looked up, which is never before the
/// cgroup was made.
fn latest_creation_time(inode: &FileStat, now: Uptime) -> Uptime {
    let stamped = SystemTime::UNIX_EPOCH + Duration::from_secs(inode.st_ctime.max(0) as u64);
    Uptime(now.0.saturating_sub(stamped.elapsed().unwrap_or_default().as_millis() as u64))
}
