//! One cgroup of the tree, and when its cheap files are read.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::sys::stat::FileStat;

use super::{
    details::Schedule,
    hierarchy::{Hierarchy, display},
};
use crate::{
    sample::{
        Cgroup, CgroupId, CgroupInfo, Counters, Role,
        units::{Bytes, Uptime},
    },
    sources::file::KeptFile,
};

/// How often the children of a cgroup whose usage stands still are read.
const CALM_INTERVAL: Duration = Duration::from_secs(8);

/// A smaller change of usage is standing still.
pub const MOVED: Bytes = Bytes::kib(512);

/// How often limits are read. A runtime sets them just after it makes the cgroup.
const LIMIT_INTERVAL: Duration = Duration::from_secs(60);
const JUST_MADE: Duration = Duration::from_secs(10);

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
    pub schedule: Schedule,
    /// The count of OOM kills at the last reading.
    pub oom_kills: Option<u64>,
    /// A directory has two links, and one more for each subdirectory.
    pub links: u64,
    pub children_read: Option<(Uptime, Option<Bytes>)>,
    limit_read: Option<(Uptime, Option<Bytes>)>,
    /// Its usage less its children's, when they were last read.
    pub outside_children: Bytes,
    usage_file: Option<KeptFile>,
    /// When it was last read because its parent's usage had moved.
    moved_at: Uptime,
    pub refreshed_at: Uptime,
}

/// Why a cgroup's children are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// Its usage has moved.
    Moved,
    /// It is time to see whether they are still the same.
    Check,
}

/// One refresh of the tree.
pub struct Walk<'a> {
    pub hierarchy: &'a Hierarchy,
    pub now: Uptime,
    /// See `Tree::step`.
    pub step: Bytes,
    pub thorough: bool,
    pub may_keep_files: bool,
    pub deadline: Instant,
    pub changed: bool,
    pub finished: bool,
}

impl Node {
    pub fn new(folder: PathBuf, info: CgroupInfo, counters: Counters, inherited: bool) -> Self {
        Self {
            cgroup: Cgroup { info: Arc::new(info), counters, ..Cgroup::default() },
            path: display(&folder),
            folder,
            children: Vec::new(),
            inherited,
            gone: false,

            schedule: Schedule::default(),
            oom_kills: None,
            links: 0,
            children_read: None,
            limit_read: None,
            outside_children: Bytes::ZERO,
            usage_file: None,
            moved_at: Uptime::default(),
            refreshed_at: Uptime::default(),
        }
    }

    /// Returns whether the cgroup is still there.
    pub fn refresh(&mut self, reason: Reason, walk: &Walk) -> bool {
        if reason == Reason::Moved {
            self.moved_at = walk.now;
        }
        let info = &self.cgroup.info;
        // Opening a file costs five times as much as reading it. So the many cgroups
        // of busy pods keep theirs open, and a read fails once the cgroup is removed.
        let in_pod = info.role == Role::Pod || info.workload.pod.is_some();
        if !(reason == Reason::Moved && in_pod && walk.may_keep_files) {
            self.usage_file.take_if(|_| walk.now.since(self.moved_at) > CALM_INTERVAL);
        } else if let Some(usage) = self.usage_file.as_ref().and_then(KeptFile::number) {
            self.set_usage(Some(Bytes(usage)), walk);
            return true;
        } else {
            self.usage_file = walk.hierarchy.keep_usage(&self.folder);
        }
        let inode = walk.hierarchy.main.stat(&self.folder).ok();
        let inode = inode.filter(|inode| inode.st_ino == self.cgroup.info.id.0);
        inode.inspect(|inode| self.read(inode, walk)).is_some()
    }

    pub fn read(&mut self, inode: &FileStat, walk: &Walk) {
        self.links = inode.st_nlink as _;
        self.set_usage(walk.hierarchy.usage(&self.folder), walk);
    }

    fn set_usage(&mut self, usage: Option<Bytes>, walk: &Walk) {
        (self.cgroup.usage, self.refreshed_at) = (usage, walk.now);
        // A limit that is too old can make a leak look contained, or the reverse,
        // so growth by a quarter is a reason to look again.
        let due = self.limit_read.is_none_or(|(at, usage_then)| {
            walk.now.since(at) >= LIMIT_INTERVAL
                || at.since(self.cgroup.info.born) < JUST_MADE
                || usage > usage_then.map(|then| then * 1.25 + Bytes::mib(16))
                || self.cgroup.limit.is_some_and(|limit| usage > Some(limit))
        });
        if due {
            self.cgroup.limit = walk.hierarchy.limit(&self.folder);
            self.cgroup.swap_limit = walk.hierarchy.swap_limit(&self.folder);
            self.limit_read = Some((walk.now, usage));
        }
    }

    pub fn children_are_due(&self, walk: &Walk) -> Option<Reason> {
        if self.gone || self.links != 2 + self.children.len() as u64 {
            return Some(Reason::Check);
        }
        if self.children.is_empty() {
            return None;
        }
        let Some((read_at, usage_then)) = self.children_read else { return Some(Reason::Check) };
        let is_pod = self.cgroup.info.role == Role::Pod;
        // A pod is read only when its group has moved, or in its group's turn.
        let (least, interval) =
            if is_pod { (MOVED, CALM_INTERVAL * 2) } else { (walk.step, CALM_INTERVAL) };
        let moved = match (self.cgroup.usage, usage_then) {
            (Some(now), Some(then)) => now.abs_diff(then) > least.max(then * 0.002),
            _ => self.cgroup.info.depth == 0,
        };
        // Taking turns by id keeps cgroups that were found together from always
        // falling due in the same tick.
        let round =
            |at: Uptime| at.as_secs().wrapping_add(self.cgroup.info.id.0 / 7) / interval.as_secs();
        match walk.thorough || round(walk.now) != round(read_at) {
            true => Some(Reason::Check),
            false => moved.then_some(Reason::Moved),
        }
    }
}
