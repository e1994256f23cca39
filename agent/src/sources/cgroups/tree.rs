//! The cgroup tree, kept up to date for a few reads a tick.
//!
//! A cgroup's usage includes its children's, so while it stands still they need
//! only be looked at now and then.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use nix::sys::stat::FileStat;
use rustc_hash::FxHashMap;

use super::{
    details::Schedule,
    hierarchy::{Hierarchy, display, subfolders},
};
use crate::{
    sample::{Cgroup, CgroupId, Counters, Place},
    units::{Bytes, Uptime},
};

/// How often the children of a cgroup whose usage stands still are read.
const CALM_INTERVAL: Duration = Duration::from_secs(8);

/// How often limits are read. A runtime sets them just after it makes the cgroup.
const LIMIT_INTERVAL: Duration = Duration::from_secs(60);
const JUST_MADE: Duration = Duration::from_secs(10);

/// What is still due after this long stays due for the next tick.
const BUDGET: Duration = Duration::from_millis(250);

pub struct Node {
    pub cgroup: Cgroup,
    /// From the hierarchy's root, without a leading slash.
    pub folder: PathBuf,
    pub path: String,
    pub children: Vec<CgroupId>,
    /// It was there before the agent, so its counters hold older events.
    pub inherited: bool,
    /// It has been removed. It stays for one tick, to take its last charges.
    pub gone: bool,
    /// Its subtree is exactly one workload, so figures that include its children
    /// can stand for that workload.
    pub whole: bool,
    pub schedule: Schedule,
    /// The count of OOM kills at the last reading.
    pub oom_kills: Option<u64>,
    /// A directory has two links, and one more for each subdirectory.
    links: u64,
    children_read: Option<(Uptime, Option<Bytes>)>,
    limit_read: Option<(Uptime, Option<Bytes>)>,
}

pub struct Tree {
    pub root: CgroupId,
    pub nodes: FxHashMap<CgroupId, Node>,
    /// Depth first.
    pub order: Vec<CgroupId>,
    /// What each new cgroup's counters start as: zero where a source counts.
    zero: Counters,
    walked: bool,
}

/// One refresh of the tree.
struct Walk<'a> {
    hierarchy: &'a Hierarchy,
    now: Uptime,
    thorough: bool,
    deadline: Instant,
    changed: bool,
    finished: bool,
}

impl Tree {
    pub fn new(hierarchy: Option<&Hierarchy>, zero: Counters) -> Self {
        let inode = hierarchy.and_then(|hierarchy| hierarchy.main.stat("".as_ref()).ok());
        let root = CgroupId(inode.map_or(0, |inode| inode.st_ino));
        let node = Node::new(PathBuf::new(), Place { id: root, ..Place::default() }, zero, true);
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

    /// What a cgroup uses outside its children.
    pub fn own_usage(&self, node: &Node) -> Option<Bytes> {
        let children = node.children.iter().filter_map(|child| self.nodes[child].cgroup.usage);
        Some(node.cgroup.usage? - children.sum())
    }

    /// Reads what is due, or with `thorough` everything. Returns whether cgroups
    /// have come or gone.
    pub fn refresh(&mut self, hierarchy: &Hierarchy, now: Uptime, thorough: bool) -> bool {
        let deadline = Instant::now() + BUDGET;
        let mut walk = Walk { hierarchy, now, thorough, deadline, changed: false, finished: true };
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
    pub fn bury(&mut self) -> Vec<(CgroupId, CgroupId)> {
        if !self.nodes.values().any(|node| node.gone) {
            return Vec::new();
        }
        let mut buried = Vec::new();
        for &id in self.order.iter().rev() {
            let mut children =
                std::mem::take(&mut self.nodes.get_mut(&id).expect("in order").children);
            for child in children.extract_if(.., |child| self.nodes[child].gone).collect::<Vec<_>>()
            {
                self.nodes.remove(&child);
                buried.push((child, id));
            }
            self.nodes.get_mut(&id).expect("in order").children = children;
        }
        self.order.retain(|id| self.nodes.contains_key(id));
        buried
    }

    fn visit(&mut self, id: CgroupId, walk: &mut Walk) {
        let node = self.node(id);
        if !node.gone && !node.children_are_due(walk) {
            return;
        }
        if !node.gone && Instant::now() > walk.deadline {
            walk.finished = false;
            return;
        }
        node.children_read = Some((walk.now, node.cgroup.usage));
        let (gone, links) = (node.gone, node.links);

        let mut living = 0;
        for child in node.children.clone() {
            let child = self.node(child);
            match walk.hierarchy.main.stat(&child.folder) {
                Ok(inode) if !gone && inode.st_ino == child.cgroup.place.id.0 => {
                    child.read(&inode, walk);
                    living += 1;
                }
                _ => {
                    child.gone = true;
                    child.cgroup.usage = Some(Bytes::ZERO);
                    walk.changed = true;
                }
            }
        }
        if !gone && links != 2 + living {
            self.discover(id, walk);
        }
    }

    fn discover(&mut self, parent: CgroupId, walk: &mut Walk) {
        let Node { folder, cgroup, .. } = &self.nodes[&parent];
        let (folder, depth) = (folder.clone(), cgroup.place.depth + 1);
        let main = &walk.hierarchy.main;
        for name in subfolders(&main.path().join(&folder)) {
            let folder = folder.join(name);
            let Ok(inode) = main.stat(&folder) else { continue };
            let id = CgroupId(inode.st_ino);
            if self.nodes.contains_key(&id) {
                continue;
            }
            let born = if self.walked { walk.now } else { born_by(&inode, walk.now) };
            let place = Place { id, depth, born, ..Place::default() };
            let mut node = Node::new(folder, place, self.zero, !self.walked);
            node.read(&inode, walk);
            self.nodes.insert(id, node);
            self.node(parent).children.push(id);
            walk.changed = true;
        }
    }
}

impl Node {
    fn new(folder: PathBuf, place: Place, counters: Counters, inherited: bool) -> Self {
        Self {
            cgroup: Cgroup { place: Arc::new(place), counters, ..Cgroup::default() },
            path: display(&folder),
            folder,
            children: Vec::new(),
            inherited,
            gone: false,
            whole: false,
            schedule: Schedule::default(),
            oom_kills: None,
            links: 0,
            children_read: None,
            limit_read: None,
        }
    }

    fn read(&mut self, inode: &FileStat, walk: &Walk) {
        self.links = inode.st_nlink as _;
        let usage = walk.hierarchy.usage(&self.folder);
        self.cgroup.usage = usage;
        // A limit that is too old can make a leak look contained, or the reverse,
        // so growth by a quarter is a reason to look again.
        let due = self.limit_read.is_none_or(|(at, usage_then)| {
            walk.now.since(at) >= LIMIT_INTERVAL
                || at.since(self.cgroup.place.born) < JUST_MADE
                || usage > usage_then.map(|then| then * 1.25)
                || self.cgroup.limit.is_some_and(|limit| usage > Some(limit))
        });
        if due {
            self.cgroup.limit = walk.hierarchy.limit(&self.folder);
            self.limit_read = Some((walk.now, usage));
        }
    }

    fn children_are_due(&self, walk: &Walk) -> bool {
        if self.links != 2 + self.children.len() as u64 {
            return true;
        }
        if self.children.is_empty() {
            return false;
        }
        let Some((read_at, usage_then)) = self.children_read else { return true };
        let moved = match (self.cgroup.usage, usage_then) {
            (Some(now), Some(then)) => now.abs_diff(then) > Bytes::kib(512).max(then * 0.002),
            _ => self.cgroup.place.depth == 0,
        };
        // Taking turns by id keeps cgroups that were found together from always
        // falling due in the same tick.
        let round = |at: Uptime| {
            at.as_secs().wrapping_add(self.cgroup.place.id.0 / 7) / CALM_INTERVAL.as_secs()
        };
        walk.thorough || moved || round(walk.now) != round(read_at)
    }
}

/// A cgroup's inode is stamped when it is first looked up, so never before its birth.
fn born_by(inode: &FileStat, now: Uptime) -> Uptime {
    let stamped = SystemTime::UNIX_EPOCH + Duration::from_secs(inode.st_ctime.max(0) as u64);
    Uptime(now.0.saturating_sub(stamped.elapsed().unwrap_or_default().as_millis() as u64))
}
