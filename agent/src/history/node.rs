//! What is remembered of the node, and of its tree of cgroups.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{
    cgroup::{CgroupHistory, Totals},
    disk::DiskHistory,
    ended::EndedWorkloads,
    numa::NumaHistory,
    rates::{Horizon, Rate, Weights},
    restart::{NodeState, RELEASE_TAKES},
    series::Series,
    set_aside::SetAsideHistory,
};
use crate::sample::{
    Counter, Disk, Memory, Paging, Role, Sample, SwapDevice, Tasks,
    units::{Amount, Bytes, Threads, Uptime},
};

/// Deeper cgroups count as siblings, so that the work stays linear in their number.
const DEEPEST: usize = 64;

/// A cgroup gets a series of its threads once it has this share of a limit that it shares, so that
/// most need none. A guess.
const NOTABLE_THREADS: f64 = 0.005;

/// With less than this share of its memory free or in cold cache, a node is full. A guess.
const FULL: f64 = 0.02;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The time of the last sample. `memory`, `paging`, `tasks` and `busy_cpus` are as of then.
    pub at: Uptime,
    /// The usual time between samples: a second in the agent, and more in a stored history.
    pub interval: Duration,
    pub memory: Option<Memory>,
    pub paging: Paging,
    pub tasks: Option<Tasks>,
    pub busy_cpus: Option<f32>,
    /// Bytes a second that the node reclaims because it is short.
    pub reclaim: Rate,
    /// Bytes a second that come back as refaults or from swap.
    pub paging_in: Rate,
    /// The share of CPU time that the hypervisor takes.
    pub steal: Rate,
    pub threads: Option<Series<Threads>>,
    /// Depth first, starting with the root.
    pub cgroups: Vec<CgroupHistory>,
    pub disks: Vec<DiskHistory>,
    pub numa: Vec<NumaHistory>,
    pub set_aside: SetAsideHistory,
    pub ended: EndedWorkloads,
    /// Bytes a second by which the amount in swap rises.
    pub swapping_out: Rate,

    // A checkpoint leaves the rest out.
    /// As of the last sample.
    pub swaps: Vec<SwapDevice>,
    /// The last time that workloads exited or gave up most of their memory, and how much.
    pub released: (Uptime, Bytes),
}

impl History {
    pub fn record(&mut self, sample: &Sample) {
        let is_first = self.cgroups.is_empty();
        let elapsed = if is_first { Duration::ZERO } else { sample.at.since(self.at) };
        // One long gap, as across a restart of the agent, hardly moves it.
        self.interval = if self.interval.is_zero() {
            elapsed
        } else {
            elapsed.min(self.interval.mul_f64(1.25))
        };
        let weights = Weights::after(elapsed);
        let node = self.state();
        let gain = |total: fn(&Paging) -> Option<Bytes>| {
            let totals = total(&sample.paging).zip(total(&self.paging));
            totals.map_or(Bytes::ZERO, |(now, before)| now - before)
        };
        let reclaimed = gain(|paging| paging.reclaimed);
        let paged_in = gain(|paging| paging.refaulted) + gain(|paging| paging.swapped_in);
        self.reclaim.record(reclaimed.as_f64(), weights);
        self.paging_in.record(paged_in.as_f64(), weights);
        let swapped = |memory: Option<Memory>| memory.map(|it| it.breakdown.swapped);
        let swapped = swapped(sample.memory).zip(swapped(self.memory));
        self.swapping_out
            .record(swapped.map_or(0.0, |(now, before)| (now - before).as_f64()), weights);
        self.steal.record(f64::from(sample.steal.unwrap_or(0.0)) * elapsed.as_secs_f64(), weights);
        (self.at, self.memory, self.paging) = (sample.at, sample.memory, sample.paging);
        (self.tasks, self.busy_cpus) = (sample.tasks, sample.busy_cpus);

        self.swaps.clone_from(&sample.swaps);
        NumaHistory::record_all(&mut self.numa, sample);
        self.record_disks(&sample.disks, weights);
        self.align(sample);
        self.record_threads(sample);
        for (history, cgroup) in self.cgroups.iter_mut().zip(&sample.cgroups) {
            history.record_counters(cgroup, sample.at, weights);
        }
        self.record_memory(paged_in, node);
    }

    /// A cgroup and all beneath it, each with its index.
    pub fn subtree(&self, index: usize) -> impl Iterator<Item = (usize, &CgroupHistory)> {
        (index..).zip(&self.cgroups[index..self.cgroups[index].end])
    }

    /// A cgroup, then its parent, and so on up to the root, each with its index.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = (usize, &CgroupHistory)> {
        std::iter::successors(Some(index), |&index| self.cgroups[index].parent)
            .map(|index| (index, &self.cgroups[index]))
    }

    /// The lowest `memory.max` on a cgroup that binds its workload alone.
    pub fn private_limit(&self, index: usize) -> Option<Bytes> {
        self.ancestors(index).filter_map(|(_, cgroup)| cgroup.private_limit()).min()
    }

    pub fn is_at_private_limit(&self, index: usize) -> bool {
        self.ancestors(index).any(|(_, cgroup)| !cgroup.is_shared() && cgroup.last.is_at_limit())
    }

    fn state(&self) -> NodeState {
        let Memory { total, free, reserve, breakdown, .. } = self.memory.unwrap_or_default();
        let hot = self.cgroups.first().map(|root| root.subtree.hot).unwrap_or_default();
        let spare = free + (breakdown.cache - hot) - reserve.unwrap_or_default();
        NodeState { total, was_full: spare < total * FULL, interval: self.interval }
    }

    fn record_disks(&mut self, disks: &[Disk], weights: Weights) {
        if !self.disks.iter().map(|it| &it.last.name).eq(disks.iter().map(|it| &it.name)) {
            let mut known: FxHashMap<_, _> =
                self.disks.drain(..).map(|it| (it.last.name.clone(), it)).collect();
            let new = |disk: &Disk| DiskHistory { last: disk.clone(), ..DiskHistory::default() };
            self.disks =
                disks.iter().map(|it| known.remove(&it.name).unwrap_or_else(|| new(it))).collect();
        }
        self.disks.iter_mut().zip(disks).for_each(|(history, disk)| history.record(disk, weights));
    }

    /// Gives each of the sample's cgroups its history, and drops those of removed cgroups.
    fn align(&mut self, sample: &Sample) {
        // After a checkpoint, the cgroups do not know their parents and subtrees yet.
        let is_linked = self.cgroups.first().is_some_and(|root| root.end == sample.cgroups.len());
        let ids = self.cgroups.iter().map(|it| it.last.info.id);
        if is_linked && ids.eq(sample.cgroups.iter().map(|it| it.info.id)) {
            return;
        }
        let known = std::mem::take(&mut self.cgroups).into_iter();
        let mut known: FxHashMap<_, _> = known.map(|it| (it.last.info.id, it)).collect();
        self.cgroups.reserve_exact(sample.cgroups.len());
        let mut ancestors: Vec<usize> = Vec::new();
        for (index, cgroup) in sample.cgroups.iter().enumerate() {
            let new = || CgroupHistory { first_seen: sample.at, ..CgroupHistory::default() };
            let history = known.remove(&cgroup.info.id).unwrap_or_else(new);
            ancestors.truncate(usize::from(cgroup.info.depth).clamp(1, DEEPEST));
            self.cgroups.push(CgroupHistory { parent: ancestors.last().copied(), ..history });
            ancestors.push(index);
            ancestors.iter().for_each(|&ancestor| self.cgroups[ancestor].end = index + 1);
        }
        let mut exited: Vec<_> =
            known.values().filter(|it| !it.last.info.role.is_group()).collect();
        exited.sort_by_key(|it| it.last.info.id.0);
        exited.into_iter().for_each(|it| self.ended.record(it, sample.at));
        self.note_release(known.values().map(|exited| exited.own.held()).sum());
    }

    /// What workloads have given up in the last few seconds. The kernel may still be freeing it.
    pub fn just_released(&self) -> Bytes {
        let (at, amount) = self.released;
        if self.at.since(at) <= RELEASE_TAKES { amount } else { Bytes::ZERO }
    }

    fn note_release(&mut self, amount: Bytes) {
        if amount > self.just_released() {
            self.released = (self.at, amount);
        }
    }

    /// The root gets every thread that is in no other series, so that they add up to the node's.
    fn record_threads(&mut self, sample: &Sample) {
        let Some(Tasks { threads, limit }) = sample.tasks else { return };
        Series::record_or_start(&mut self.threads, sample.at, threads);
        let Some(limit) = limit.filter(|_| !self.cgroups.is_empty()) else { return };
        // For each cgroup, the lowest limit that it shares with other workloads.
        let (mut limits, mut in_series) = (vec![limit; self.cgroups.len()], Threads::ZERO);
        for (index, cgroup) in sample.cgroups.iter().enumerate().skip(1) {
            let history = &mut self.cgroups[index];
            limits[index] = limits[history.parent.unwrap_or(0)];
            in_series += history.record_threads(cgroup, limits[index] * NOTABLE_THREADS, sample.at);
            // The limit on a group of pods is part of the node's.
            let is_pool = history.is_shared() && cgroup.info.role != Role::PodGroup;
            match cgroup.tasks.and_then(|it| it.room).filter(|_| is_pool) {
                Some(room) => {
                    let subtree = sample.cgroups[index..history.end].iter();
                    let total = subtree.filter_map(|it| Some(it.tasks?.own)).sum();
                    Series::record_or_start(&mut history.subtree_threads, sample.at, total);
                    limits[index] = limits[index].min(total + room);
                }
                None => history.subtree_threads = None,
            }
        }
        Series::record_or_start(&mut self.cgroups[0].threads, sample.at, threads - in_series);
    }

    fn record_memory(&mut self, node_paged_in: Bytes, node: NodeState) {
        let mut is_reclaimed = vec![self.reclaim.over(Horizon::Now) > 0.0; self.cgroups.len()];
        for (index, cgroup) in self.cgroups.iter_mut().enumerate() {
            is_reclaimed[index] |=
                cgroup.last.is_at_limit() || cgroup.parent.is_some_and(|it| is_reclaimed[it]);
            cgroup.subtree = Totals::default();
        }

        // Children come after their parents, so this order has their sums ready.
        let is_mglru = self.memory.is_some_and(|memory| memory.is_mglru);
        let (mut top_level_usage, mut released) = (Bytes::ZERO, Bytes::ZERO);
        for index in (0..self.cgroups.len()).rev() {
            let cgroup = &mut self.cgroups[index];
            // The root has no figures of its own. It holds what no other cgroup is charged for.
            let own = match cgroup.parent {
                Some(_) => cgroup.last.detail.map(|detail| detail.own),
                None => self.memory.map(|memory| {
                    let usage = memory.total - memory.free - top_level_usage;
                    memory.breakdown.outside(cgroup.subtree.memory, usage)
                }),
            };
            if let Some(own) = own {
                if own.held() < cgroup.own.held() * 0.5 {
                    released += cgroup.own.held() - own.held();
                }
                let refaulted = cgroup.gained.get(Counter::RefaultedBytes);
                let refaulted = refaulted.map_or(node_paged_in, Bytes);
                cgroup.record_memory(own, self.at, refaulted, is_reclaimed[index], is_mglru, node);
            }
            cgroup.subtree.add(cgroup.own_totals());

            let Some(parent) = cgroup.parent else {
                let held =
                    self.memory.map(|it| it.breakdown.held() + self.set_aside.record(self.at, &it));
                held.inspect(|&held| {
                    Series::record_or_start(&mut cgroup.subtree_held, self.at, held)
                });
                continue;
            };
            let totals = cgroup.subtree;
            let role = cgroup.last.info.role;
            if role == Role::PodGroup
                || (cgroup.is_shared() && cgroup.last.tightest_limit().is_some())
            {
                let series = cgroup.subtree_held.iter_mut();
                series
                    .filter(|_| totals.newly_read.0 > 0)
                    .for_each(|it| it.shift(totals.newly_read));
                Series::record_or_start(&mut cgroup.subtree_held, self.at, totals.memory.held());
            } else {
                cgroup.subtree_held = None;
            }
            if parent == 0 {
                top_level_usage += cgroup.last.usage.unwrap_or_default();
            }
            let parent = &mut self.cgroups[parent];
            let is_workload = !role.is_group() && parent.last.info.role.is_group();
            parent
                .subtree
                .add(Totals { workloads: totals.workloads + usize::from(is_workload), ..totals });
        }
        self.note_release(released);
    }
}
