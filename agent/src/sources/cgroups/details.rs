//! Reads each cgroup's `memory.stat`, PSI, `io.stat` and `cpu.stat`, sparingly: these files can
//! take a global lock, and polling them has stalled nodes.
//!
//! A cgroup is read when its usage has changed, when it stalls, or after a minute. If its
//! `memory.stat` cannot be read, its memory is estimated from its usage.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use super::{io::DeviceCounts, node::Node, stat::Stat, tree::Tree};
use crate::{
    sample::{
        CgroupId, Counter, Counters, Detail, Memory, MemoryBreakdown, Problem, Role,
        units::{Bytes, Uptime},
    },
    sources::{block_devices::Topology, worker_pool::WorkerPool},
};

// The thresholds of this file are guesses. With them the agent as a whole was measured at 0.31%
// to 0.45% of a core with 250 pods (docs/cost.md).

/// How many cgroups are read in a tick at most, and on a node with ample memory and no stalls.
const READS_PER_TICK: usize = 32;
const CALM_READS_PER_TICK: usize = 8;
/// A calm node with many cgroups reads more, so as to get through all in this many ticks.
const CALM_ROUND_TICKS: usize = 100;
/// Cgroups that were never read come on top, so that start-up is short.
const FIRST_READS_PER_TICK: usize = 512;

/// With this much headroom, a few seconds' delay in reading a cgroup does no harm.
const AMPLE_HEADROOM: Bytes = Bytes::mib(2000);

/// A cgroup that uses less is taken to be empty, as a pod's sandbox or a slice itself is.
const EMPTY: Bytes = Bytes::mib(1);
/// A change of less than this share of the node's memory, or than `EMPTY`, causes no read.
const NOTABLE_SHARE: f64 = 0.000_25;

/// How often a cgroup is read when nothing happens in it, and when it is empty as well.
const CALM_INTERVAL: Duration = Duration::from_secs(60);
const EMPTY_INTERVAL: Duration = Duration::from_secs(600);
/// The same when memory is short: a heap can then grow at the cache's cost, with no change of
/// usage.
const SHORT_INTERVAL: Duration = Duration::from_secs(4);
/// Just under the time between two ticks.
const EVERY_TICK: Duration = Duration::from_millis(900);

/// How many unreadable cgroups a problem names.
const NAMED: usize = 3;

/// What the node as a whole is doing.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub now: Uptime,
    pub memory: Memory,
    /// The memory that is left before the node, or a limit that workloads share, is full.
    pub headroom: Option<Bytes>,
    pub reclaiming: bool,
    /// A disk is slow, or a daemon waits for a CPU. Any cgroup may be the cause.
    pub is_contended: bool,
}

type Job = (PathBuf, Memory);

pub struct Details {
    workers: WorkerPool<CgroupId, Job, Option<Stat>>,
    any_answer: bool,
}

impl Details {
    /// `read` runs on worker threads, and may hang.
    pub fn new(
        read: impl Fn(&Path, &Memory) -> Option<Stat> + Clone + Send + 'static,
    ) -> Result<Self> {
        let work = move |(folder, node): Job| read(&folder, &node);
        Ok(Self { workers: WorkerPool::spawn("cgroup-stats", work)?, any_answer: false })
    }

    pub fn update(&mut self, tree: &mut Tree, topology: &Topology, conditions: Conditions) {
        let is_calm = conditions.headroom >= Some(AMPLE_HEADROOM)
            && !conditions.reclaiming
            && !conditions.is_contended;
        let calm_reads =
            (tree.nodes.len() / CALM_ROUND_TICKS).clamp(CALM_READS_PER_TICK, READS_PER_TICK);
        let reads = if is_calm { calm_reads } else { READS_PER_TICK };
        for (id, stat) in self.workers.call(|running| choose(tree, reads, running, conditions)) {
            self.any_answer = true;
            match (tree.nodes.get_mut(&id).filter(|node| !node.gone), stat) {
                (Some(_), Some(mut stat)) => {
                    if let Some(totals) = stat.io.take().filter(|_| !topology.is_empty()) {
                        count_io(tree, id, totals, topology);
                    }
                    apply(tree, id, stat, conditions);
                }
                // With neither file, its memory is known only as part of its parent's.
                (Some(node), None) => {
                    (node.cgroup.usage, node.cgroup.detail, node.usage_from_stat) =
                        (None, None, None);
                    node.schedule.is_unreadable = false;
                }
                (None, _) => {}
            }
        }
        let hung =
            if self.workers.is_exhausted() { tree.order.clone() } else { self.workers.hung() };
        for id in hung.into_iter().filter(|&id| id != tree.root) {
            tree.nodes.entry(id).and_modify(|node| node.schedule.is_unreadable = true);
        }
        let unreadable = tree.nodes.iter().filter(|(_, node)| node.schedule.is_unreadable);
        for id in unreadable.map(|(&id, _)| id).collect::<Vec<_>>() {
            estimate(tree, id, conditions.now);
        }
    }

    pub fn check(&self, tree: &Tree) -> Result<(), Problem> {
        let living = || tree.nodes.values().filter(|node| !node.gone);
        let any_read = living().any(|node| node.cgroup.detail.is_some_and(|it| !it.is_estimate));
        let mut faults: Vec<_> = living()
            .filter_map(|node| match node.usage_from_stat {
                _ if node.schedule.is_unreadable => Some((node, "memory.stat")),
                // A cgroup that is being removed loses both files, and is no fault.
                Some(_) if node.schedule.has_only_stat => Some((node, "usage")),
                _ => None,
            })
            .collect();
        if faults.is_empty() {
            return match self.any_answer && living().nth(1).is_some() && !any_read {
                true => Err(Problem::new(
                    "no cgroup's memory.stat can be read, so no culprit can be named",
                )
                .with_fix("enable the memory controller (boot with cgroup_enable=memory)")),
                false => Ok(()),
            };
        }
        faults.sort_by_key(|(node, _)| (std::cmp::Reverse(node.cgroup.usage), &node.path));
        let named = faults
            .iter()
            .take(NAMED)
            .map(|(node, file)| format!("the {file} of {}", node.cgroup.info.workload));
        let mut list = named.collect::<Vec<_>>().join(", ");
        if faults.len() > NAMED {
            list += &format!(" and {} more", faults.len() - NAMED);
        }
        let problem = Problem::new(format!("{list} cannot be read, so that memory is estimated"))
            .with_fix("see whether the file is missing, forbidden or hangs");
        Err(Problem { is_partial: any_read, ..problem })
    }
}

/// The most overdue cgroups whose last read is not still `running`, children before their parents.
fn choose(
    tree: &mut Tree,
    reads: usize,
    running: &[CgroupId],
    conditions: Conditions,
) -> Vec<(CgroupId, Job)> {
    let mut due: Vec<_> = tree
        .iter()
        .filter(|node| {
            node.cgroup.info.depth > 0 && !node.gone && !running.contains(&node.cgroup.info.id)
        })
        .filter_map(|node| {
            let usage = tree.own_usage(node).unwrap_or_default();
            let is_suspect = conditions.is_contended && tree.is_leaf(node) && !is_sandbox(node);
            let urgency = urgency(node, usage, is_suspect, conditions);
            (urgency >= 1.0).then_some((urgency, node.cgroup.info.id, usage))
        })
        .collect();
    due.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let unread = due.iter().take_while(|(urgency, ..)| urgency.is_infinite()).count();
    due.truncate(unread.min(FIRST_READS_PER_TICK) + reads);
    due.sort_by_key(|(_, id, _)| std::cmp::Reverse(tree.nodes[id].cgroup.info.depth));
    let job = |(_, id, usage)| {
        let node = tree.node(id);
        node.schedule.asked = Some((conditions.now, usage));
        node.schedule.is_active = false;
        (id, (node.folder.clone(), conditions.memory))
    };
    due.into_iter().map(job).collect()
}

/// How overdue a cgroup's reading is. From 1 on it is due.
fn urgency(node: &Node, usage: Bytes, is_suspect: bool, conditions: Conditions) -> f64 {
    let Some((asked_at, usage_then)) = node.schedule.asked else { return f64::INFINITY };
    // Without `memory.current`, only this reading shows growth.
    let lacks_usage = node.usage_from_stat.is_some();
    if (is_suspect && node.cgroup.daemon.is_some()) || (lacks_usage && node.schedule.is_active) {
        return f64::MAX;
    }
    let notable = notable_change(conditions);
    let is_short = conditions.reclaiming || node.cgroup.is_at_limit();
    let interval = match (node.schedule.is_active, is_short) {
        (true, true) => EVERY_TICK,
        _ if is_suspect || lacks_usage => EVERY_TICK,
        (true, false) => SHORT_INTERVAL,
        _ if node.schedule.is_unreadable => SHORT_INTERVAL,
        _ if usage < EMPTY => EMPTY_INTERVAL,
        (false, true) if node.cgroup.detail.is_some_and(|detail| detail.own.cache > notable) => {
            SHORT_INTERVAL
        }
        _ => CALM_INTERVAL,
    };
    conditions.now.since(asked_at).div_duration_f64(interval)
        + usage.abs_diff(usage_then).share_of(notable)
}

fn is_sandbox(node: &Node) -> bool {
    node.cgroup.info.role == Role::Pod && node.cgroup.usage < Some(EMPTY)
}

/// The least change of memory that matters on a node of this size.
fn notable_change(conditions: Conditions) -> Bytes {
    EMPTY.max(conditions.memory.total * NOTABLE_SHARE)
}

fn apply(tree: &mut Tree, id: CgroupId, stat: Stat, conditions: Conditions) {
    let is_leaf = tree.is_leaf(&tree.nodes[&id]);
    let node = tree.node(id);
    let gained = gain(node, &stat.counters);
    // A parent's totals include its children's, and no event may count twice.
    if is_leaf {
        node.cgroup.counters.add_all(&gained);
        node.schedule.is_active |= gained.get(Counter::RefaultedBytes) > Some(0);
    }
    node.schedule.is_unreadable = stat.memory.is_none();
    let Some(mut memory) = stat.memory else { return };
    node.schedule.mapped_shmem.split(&mut memory);
    node.schedule.has_only_stat = node.cgroup.usage.is_none() || node.usage_from_stat.is_some();
    if node.schedule.has_only_stat {
        node.usage_from_stat = Some(memory.pinned() + memory.cache + memory.huge_pages);
        node.cgroup.usage = node.usage_from_stat;
    }

    let node = &tree.nodes[&id];
    let usage = tree.own_usage(node).unwrap_or_default();
    let own = if is_leaf { memory } else { memory.outside(beneath(tree, node), usage) };
    let node = tree.node(id);
    let held_before = node.cgroup.detail.map_or(own.held(), |detail| detail.own.held());
    node.schedule.is_active |= own.held().abs_diff(held_before) >= notable_change(conditions);
    node.schedule.last_read = (own, usage);
    node.cgroup.detail = Some(Detail { read_at: conditions.now, own, is_estimate: false });
}

/// Counts a cgroup's new requests once each, however many layers they went through.
fn count_io(tree: &mut Tree, id: CgroupId, totals: DeviceCounts, topology: &Topology) {
    let is_leaf = tree.is_leaf(&tree.nodes[&id]);
    let node = tree.node(id);
    let before = node.schedule.io_totals.take();
    if is_leaf {
        let none = DeviceCounts::default();
        let disks = totals.since(
            before.as_ref().unwrap_or(if node.inherited { &totals } else { &none }),
            topology,
        );
        node.cgroup
            .counters
            .add(Counter::DiskOperations, disks.values().sum::<f64>().round() as u64);
        // The probes give the split by time instead.
        if node.cgroup.counters.get(Counter::BlockTime).is_none() {
            node.disk_use.record(&disks, &mut node.cgroup.disk_shares);
        }
    }
    node.schedule.io_totals = Some(totals);
}

/// What each of the kernel's `totals` has gained since it was last read. In a cgroup that is older
/// than the agent, the first reading of a total gains nothing.
fn gain(node: &mut Node, totals: &Counters) -> Counters {
    let (before, mut gained) =
        (std::mem::replace(&mut node.schedule.totals, *totals), Counters::default());
    for counter in Counter::ALL {
        match (totals.get(counter), before.get(counter)) {
            (Some(now), Some(then)) => gained.add(counter, now.saturating_sub(then)),
            (Some(now), None) => gained.add(counter, if node.inherited { 0 } else { now }),
            (None, Some(then)) => node.schedule.totals.add(counter, then),
            (None, None) => {}
        }
    }
    gained
}

/// Takes every change of usage since the last reading of `memory.stat` to be anonymous memory.
fn estimate(tree: &mut Tree, id: CgroupId, now: Uptime) {
    let Some(usage) = tree.own_usage(&tree.nodes[&id]) else { return };
    let node = tree.node(id);
    let (last, usage_then) = node.schedule.last_read;
    let anon = last.anon + usage - usage_then;
    let mut own = MemoryBreakdown { anon, ..last }.outside(MemoryBreakdown::default(), usage);
    // A fall by more than all of `anon` must have come out of the cache.
    own.cache = own.cache.min(usage - own.pinned());
    node.cgroup.detail = Some(Detail { read_at: now, own, is_estimate: true });
}

/// The sum of what was last read of a cgroup's descendants.
fn beneath(tree: &Tree, node: &Node) -> MemoryBreakdown {
    let mut sum = MemoryBreakdown::default();
    let mut stack = node.children.clone();
    while let Some(id) = stack.pop() {
        let node = &tree.nodes[&id];
        if let Some(detail) = node.cgroup.detail.filter(|_| !node.gone) {
            sum = sum.plus(detail.own);
        }
        stack.extend(&node.children);
    }
    sum
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        sync::{
            Arc, OnceLock,
            atomic::{AtomicUsize, Ordering},
        },
        time::Instant,
    };

    use super::*;
    use crate::sources::cgroups::{hierarchy::Hierarchy, identity};

    /// Six cgroups of 100 MiB, of which the reads of the first `hanging` do not return until the end.
    /// Returns the problem, once so many cgroups are `estimated` and the rest are read.
    fn hang(hanging: usize, estimated: usize) -> Problem {
        let root = tempfile::tempdir().unwrap();
        let base = root.path().join("sys/fs/cgroup");
        for name in 0..6 {
            let folder = base.join(name.to_string());
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("memory.current"), (100 << 20).to_string()).unwrap();
        }
        fs::write(base.join("cgroup.controllers"), "memory").unwrap();
        let hierarchy = Hierarchy::find(root.path(), None).unwrap();
        let (release, hung_reads) = (Arc::new(OnceLock::new()), Arc::new(AtomicUsize::new(0)));
        let (gate, count) = (release.clone(), hung_reads.clone());
        let mut details = Details::new(move |folder, _| {
            if folder < Path::new(&hanging.to_string()) {
                count.fetch_add(1, Ordering::Relaxed);
                gate.wait();
            }
            let memory = MemoryBreakdown { cache: Bytes::mib(100), ..MemoryBreakdown::default() };
            Some(Stat { memory: Some(memory), ..Stat::default() })
        })
        .unwrap();

        let (mut tree, mut now) = (Tree::new(Some(&hierarchy), Counters::default()), Uptime(0));
        let mut until = |estimated: usize| {
            let deadline = Instant::now() + Duration::from_secs(60);
            loop {
                now.0 += 700_000;
                tree.refresh(&hierarchy, now, Bytes::ZERO, true);
                identity::assign(&mut tree, &Default::default());
                details.update(
                    &mut tree,
                    &Topology::default(),
                    Conditions { now, ..Conditions::default() },
                );
                let all: Vec<_> = tree.iter().filter_map(|node| node.cgroup.detail).collect();
                let estimates =
                    all.iter().filter(|it| it.is_estimate && it.own.anon == Bytes::mib(100));
                if all.len() == 6 && estimates.count() == estimated {
                    return details.check(&tree);
                }
                assert!(Instant::now() < deadline, "{all:?}");
                std::thread::sleep(Duration::from_millis(20));
            }
        };
        let problem = until(estimated).unwrap_err();
        assert!(hung_reads.load(Ordering::Relaxed) <= hanging, "a hung file was read again");
        release.set(()).unwrap();
        assert_eq!(until(0), Ok(()));
        problem
    }

    #[test]
    fn a_read_that_hangs_costs_one_cgroup_until_it_returns() {
        let problem = hang(1, 1);
        assert!(problem.is_partial && problem.cause.starts_with("the memory.stat of /0 cannot"));
    }

    #[test]
    fn when_every_read_hangs_every_cgroup_is_estimated() {
        assert!(!hang(6, 6).is_partial);
    }
}
