//! One cgroup of the tree, and when its cheap files are read.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::sys::stat::FileStat;

use super::{
    hierarchy::{Hierarchy, display},
    io::{DeviceCounts, DiskUse},
};
use crate::{
    sample::{
        Cgroup, CgroupId, CgroupInfo, Counters, MemoryBreakdown, Role,
        units::{Bytes, Uptime},
    },
    sources::{file::OpenFile, user_memory::MappedShmem},
};

/// How often the children of a cgroup whose usage does not change are read. A guess.
const CHILDREN_INTERVAL: Duration = Duration::from_secs(8);

/// A smaller change of usage is noise: the kernel charges memory in batches of 256 KiB a CPU.
/// Two batches is a guess.
pub const LEAST_CHANGE: Bytes = Bytes::kib(512);

/// For a large cgroup, a change of less than this share of its usage is noise too. A guess.
const LEAST_CHANGE_SHARE: f64 = 0.002;

/// How often limits are read. A guess.
const LIMIT_INTERVAL: Duration = Duration::from_secs(60);

/// A runtime sets limits just after it makes the cgroup, so for this long they are read with
/// every usage. A guess.
const JUST_MADE: Duration = Duration::from_secs(10);

/// A limit that is out of date can make a leak look contained, or the reverse. So limits are also
/// read when usage has grown by this factor and this amount. Both are guesses.
const REREAD_LIMITS_AFTER: (f64, Bytes) = (1.25, Bytes::mib(16));

/// A directory has this many links, and one more for each subdirectory.
pub const LINKS_OF_A_LEAF: u64 = 2;

/// The last reading of a cgroup's `memory.stat`, and what decides when it is read next.
#[derive(Default)]
pub struct Schedule {
    /// When it was last asked for, and the cgroup's usage outside its children then.
    pub asked: Option<(Uptime, Bytes)>,
    /// The cgroup has stalled since then, or the last reading showed growth or refaults.
    pub is_active: bool,
    /// The kernel's totals at the last reading.
    pub totals: Counters,
    pub io_totals: Option<DeviceCounts>,
    pub mapped_shmem: MappedShmem,
    /// The cgroup's memory and its usage, both outside its children, at the last good reading.
    pub last_read: (MemoryBreakdown, Bytes),
    /// That reading succeeded while `memory.current` could not be read.
    pub has_only_stat: bool,
    /// The last read failed or hangs.
    pub is_unreadable: bool,
}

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
    pub disk_use: DiskUse,
    /// The count of OOM kills at the last reading.
    pub oom_kills: Option<u64>,
    /// The link count of its directory, which tells how many children it has.
    pub links: u64,
    pub children_read: Option<(Uptime, Option<Bytes>)>,
    limit_read: Option<(Uptime, Option<Bytes>)>,
    /// Its usage less its children's, when they were last read.
    pub outside_children: Bytes,
    /// The sum of `memory.stat`, which stands in while `memory.current` cannot be read.
    pub usage_from_stat: Option<Bytes>,
    usage_file: Option<OpenFile>,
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
    /// A slice's children are read when its usage has changed by more than this.
    pub least_change: Bytes,
    /// Read every cgroup, whether it is due or not.
    pub thorough: bool,
    pub may_keep_open: bool,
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
            disk_use: DiskUse::default(),
            oom_kills: None,
            links: 0,
            children_read: None,
            limit_read: None,
            outside_children: Bytes::ZERO,
            usage_from_stat: None,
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
        if !(reason == Reason::Moved && in_pod && walk.may_keep_open) {
            self.usage_file.take_if(|_| walk.now.since(self.moved_at) > CHILDREN_INTERVAL);
        } else if let Some(usage) = self.usage_file.as_ref().and_then(OpenFile::number) {
            self.set_usage(Some(Bytes(usage)), walk);
            return true;
        } else {
            self.usage_file = walk.hierarchy.open_usage(&self.folder);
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
        self.usage_from_stat.take_if(|_| usage.is_some());
        if usage.is_none() && self.usage_from_stat.is_none() {
            // The file may just have become unreadable. Keep the last figure until `memory.stat`
            // gives a new one, or all of this cgroup's memory would count as its parent's.
            self.usage_from_stat = self.cgroup.usage;
        }
        let usage = usage.or(self.usage_from_stat);
        (self.cgroup.usage, self.refreshed_at) = (usage, walk.now);
        let (factor, amount) = REREAD_LIMITS_AFTER;
        let due = self.limit_read.is_none_or(|(at, usage_then)| {
            walk.now.since(at) >= LIMIT_INTERVAL
                || at.since(self.cgroup.info.born) < JUST_MADE
                || usage > usage_then.map(|then| then * factor + amount)
                || self.cgroup.limit.is_some_and(|limit| usage > Some(limit))
        });
        if due {
            walk.hierarchy.read_settings(&self.folder, &mut self.cgroup);
            self.limit_read = Some((walk.now, usage));
        }
    }

    pub fn children_are_due(&self, walk: &Walk) -> Option<Reason> {
        if self.gone || self.links != LINKS_OF_A_LEAF + self.children.len() as u64 {
            return Some(Reason::Check);
        }
        if self.children.is_empty() {
            return None;
        }
        let Some((read_at, usage_then)) = self.children_read else { return Some(Reason::Check) };
        let is_pod = self.cgroup.info.role == Role::Pod;
        // A pod's own usage is read only along with its slice's other children, so a small change
        // already counts, and the periodic check can be rarer.
        let (least, interval) = if is_pod {
            (LEAST_CHANGE, CHILDREN_INTERVAL * 2)
        } else {
            (walk.least_change, CHILDREN_INTERVAL)
        };
        let moved = match (self.cgroup.usage, usage_then) {
            (Some(now), Some(then)) => now.abs_diff(then) > least.max(then * LEAST_CHANGE_SHARE),
            _ => self.cgroup.info.depth == 0,
        };
        // An offset by id spreads the checks over the interval. Ids rise in even strides, one for
        // each file of a cgroup, and dividing by a prime breaks that pattern.
        let round =
            |at: Uptime| at.as_secs().wrapping_add(self.cgroup.info.id.0 / 7) / interval.as_secs();
        match walk.thorough || round(walk.now) != round(read_at) {
            true => Some(Reason::Check),
            false => moved.then_some(Reason::Moved),
        }
    }
}
