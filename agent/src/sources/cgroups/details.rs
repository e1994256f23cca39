//! Reads `memory.stat` and PSI, sparingly: polling them has stalled nodes.
//!
//! A cgroup is read when its usage has moved, when it stalls, or after a minute.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};

use super::{hierarchy::Hierarchy, node::Node, stat::Stat, tree::Tree};
use crate::{
    sample::{
        CgroupId, Counters, Detail, Memory, MemoryBreakdown, Role,
        units::{Bytes, Uptime},
    },
    sources::worker::Worker,
};

const READS_PER_TICK: usize = 32;
/// For a node in no trouble, where the most overdue can be read at leisure.
const CALM_READS_PER_TICK: usize = 8;
/// A step this large means gigabytes of headroom.
const AMPLE_STEP: Bytes = Bytes::mib(5);
/// Cgroups that were never read get a larger share, so that start-up is short.
const FIRST_READS_PER_TICK: usize = 512;

const CALM_INTERVAL: Duration = Duration::from_secs(60);
/// For a sandbox, or a slice that holds nothing itself.
const EMPTY_INTERVAL: Duration = Duration::from_secs(600);
/// When memory is short, a heap can grow at the cache's cost while usage stands still.
const SHORT_INTERVAL: Duration = Duration::from_secs(4);

const EVERY_TICK: Duration = Duration::from_millis(900);

/// What decides when a cgroup is read next.
#[derive(Default)]
pub struct Schedule {
    /// When it was last asked for, and its own usage then.
    asked: Option<(Uptime, Bytes)>,
    /// It has stalled since then, or the last reading showed movement.
    pub stirred: bool,
    /// The kernel's totals at the last reading.
    totals: Option<Counters>,
}

/// What the node as a whole is doing.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Uptime,
    pub memory: Memory,
    pub reclaiming: bool,
    /// A disk is slow, or a daemon waits for a CPU. Anyone may be the cause.
    pub is_contended: bool,
}

struct Request {
    id: CgroupId,
    folder: PathBuf,
}

type Reply = (CgroupId, Option<Stat>);

pub struct Details {
    worker: Worker<(Vec<Request>, Memory), Vec<Reply>>,
    any_read: bool,
    any_failed: bool,
}

impl Details {
    pub fn new(hierarchy: Arc<Hierarchy>) -> Result<Self> {
        let worker = Worker::spawn("cgroup-stats", move |(requests, node): (Vec<Request>, _)| {
            requests
                .into_iter()
                .map(|request| (request.id, hierarchy.stat(&request.folder, &node)))
                .collect()
        })?;
        Ok(Self { worker, any_read: false, any_failed: false })
    }

    pub fn update(&mut self, tree: &mut Tree, step: Bytes, conditions: Conditions) {
        let is_calm = step >= AMPLE_STEP && !conditions.reclaiming && !conditions.is_contended;
        // A round of all cgroups must still fit into a few minutes.
        let calm_reads = CALM_READS_PER_TICK.max(tree.nodes.len() / 100).min(READS_PER_TICK);
        let reads = if is_calm { calm_reads } else { READS_PER_TICK };
        let job = || {
            Some((choose(tree, reads, conditions), conditions.memory))
                .filter(|(due, _)| !due.is_empty())
        };
        for (id, stat) in self.worker.call(job).unwrap_or_default() {
            match stat {
                Some(stat) if tree.nodes.contains_key(&id) => {
                    self.any_read = true;
                    apply(tree, id, stat, conditions);
                }
                _ => self.any_failed = true,
            }
        }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.any_read || !self.any_failed,
            "no cgroup's memory.stat can be read, so no culprit can be named; enable the memory \
             controller (boot with cgroup_enable=memory)"
        );
        self.worker.check()
    }
}

/// The most overdue cgroups, children before their parents.
fn choose(tree: &mut Tree, reads: usize, conditions: Conditions) -> Vec<Request> {
    let mut due: Vec<_> = tree
        .iter()
        .filter(|node| node.cgroup.info.depth > 0 && !node.gone)
        .filter_map(|node| {
            let usage = tree.own_usage(node).unwrap_or_default();
            let urgency = urgency(
                node,
                usage,
                conditions.is_contended && tree.is_leaf(node) && !is_sandbox(node),
                conditions,
            );
            (urgency >= 1.0).then_some((urgency, node.cgroup.info.id, usage))
        })
        .collect();
    due.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let unread = due.iter().take_while(|(urgency, ..)| urgency.is_infinite()).count();
    due.truncate(unread.min(FIRST_READS_PER_TICK) + reads);
    due.sort_by_key(|(_, id, _)| std::cmp::Reverse(tree.nodes[id].cgroup.info.depth));
    let request = |(_, id, usage)| {
        let node = tree.node(id);
        node.schedule.asked = Some((conditions.now, usage));
        node.schedule.stirred = false;
        Request { id, folder: node.folder.clone() }
    };
    due.into_iter().map(request).collect()
}

/// 1 or more means due.
fn urgency(node: &Node, usage: Bytes, is_suspect: bool, conditions: Conditions) -> f64 {
    let Some((asked_at, usage_then)) = node.schedule.asked else { return f64::INFINITY };
    if is_suspect && node.cgroup.daemon.is_some() {
        return f64::MAX;
    }
    let step = notable(conditions);
    let at_limit = node.cgroup.limit.is_some_and(|limit| node.cgroup.usage > Some(limit * 0.95));
    let interval = match (node.schedule.stirred, conditions.reclaiming || at_limit) {
        (true, true) => EVERY_TICK,
        _ if is_suspect => EVERY_TICK,
        (true, false) => SHORT_INTERVAL,
        _ if usage < Bytes::mib(1) => EMPTY_INTERVAL,
        (false, true) if node.cgroup.detail.is_some_and(|detail| detail.own.cache > step) => {
            SHORT_INTERVAL
        }
        _ => CALM_INTERVAL,
    };
    conditions.now.since(asked_at).div_duration_f64(interval)
        + usage.abs_diff(usage_then).share_of(step)
}

fn is_sandbox(node: &Node) -> bool {
    node.cgroup.info.role == Role::Pod && node.cgroup.usage < Some(Bytes::mib(1))
}

/// The least change of memory that matters on a node of this size.
fn notable(conditions: Conditions) -> Bytes {
    Bytes::mib(1).max(conditions.memory.total * 0.00025)
}

fn apply(tree: &mut Tree, id: CgroupId, stat: Stat, conditions: Conditions) {
    let node = &tree.nodes[&id];
    let is_leaf = tree.is_leaf(node);
    let own = match is_leaf {
        true => stat.breakdown,
        false => {
            stat.breakdown.outside(beneath(tree, node), tree.own_usage(node).unwrap_or_default())
        }
    };
    let node = tree.node(id);
    let baseline = if node.inherited { stat.counters } else { Counters::default() };
    let gained =
        stat.counters.since(&node.schedule.totals.replace(stat.counters).unwrap_or(baseline));
    if is_leaf {
        node.cgroup.counters.add_all(&gained);
    }
    let held_before = node.cgroup.detail.map_or(own.held(), |detail| detail.own.held());
    let paging = gained.get(crate::sample::Counter::RefaultedBytes).is_some_and(|bytes| bytes > 0);
    node.schedule.stirred |=
        (is_leaf && paging) || own.held().abs_diff(held_before) >= notable(conditions);
    node.cgroup.detail = Some(Detail { read_at: conditions.now, own });
}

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
