//! What the detectors know: the last sample, smoothed rates, and memory over time.
//! Its size is fixed for each cgroup.

mod cgroup;
mod disk;
mod rates;
mod series;

use std::time::Duration;

pub use cgroup::CgroupHistory;
use cgroup::Totals;
pub use disk::DiskLoad;
use minicbor::{Decode, Encode};
pub use rates::Horizon;
use rates::{Rate, Weights};
use rustc_hash::FxHashMap;
pub use series::{Rise, Series, Window};

use crate::sample::{
    Counter, Memory, Paging, Role, Sample, Tasks,
    units::{Bytes, Threads, Uptime},
};

/// Deeper cgroups count as siblings, so that the work stays linear in their number.
const DEEPEST: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct History {
    #[n(0)]
    pub at: Uptime,
    #[n(1)]
    pub memory: Option<Memory>,
    #[n(2)]
    paging: Paging,
    /// Bytes a second that the node reclaims because it is short.
    #[n(3)]
    pub reclaim: Rate,
    /// Bytes a second that come back as refaults or from swap.
    #[n(4)]
    pub paging_in: Rate,
    /// One for each cgroup, in the sample's order. The first is the root.
    #[cbor(n(5), decode_with = "crate::sample::cbor::many")]
    pub cgroups: Vec<CgroupHistory>,
    #[cbor(n(6), default, decode_with = "crate::sample::cbor::many")]
    pub disks: Vec<DiskLoad>,
    #[n(7)]
    pub tasks: Option<Tasks>,
    #[n(8)]
    pub threads: Option<Series<Threads>>,
    /// The share of CPU time that the hypervisor takes.
    #[cbor(n(9), default)]
    pub steal: Rate,
    #[n(10)]
    pub busy_cpus: Option<f32>,
}

impl History {
    pub fn record(&mut self, sample: &Sample) {
        let is_first = self.cgroups.is_empty();
        let weights =
            Weights::after(if is_first { Duration::ZERO } else { sample.at.since(self.at) });
        let gain = |total: fn(&Paging) -> Option<Bytes>| {
            total(&sample.paging)
                .zip(total(&self.paging))
                .map_or(Bytes::ZERO, |(now, before)| now - before)
        };
        let reclaimed = gain(|paging| paging.reclaimed);
        let paged_in = gain(|paging| paging.refaulted) + gain(|paging| paging.swapped_in);
        self.reclaim.record(reclaimed.0 as f64, weights);
        self.paging_in.record(paged_in.0 as f64, weights);
        self.steal.record(
            f64::from(sample.steal.unwrap_or(0.0)) * weights.elapsed.as_secs_f64(),
            weights,
        );
        self.record_disks(sample, weights);
        (self.tasks, self.busy_cpus) = (sample.tasks, sample.busy_cpus);
        if let Some(Tasks { threads, .. }) = sample.tasks {
            self.threads
                .get_or_insert_with(|| Series::flat(sample.at, threads))
                .record(sample.at, threads);
        }
        (self.at, self.memory, self.paging) = (sample.at, sample.memory, sample.paging);

        self.align(sample);
        for (part, cgroup) in self.cgroups.iter_mut().zip(&sample.cgroups) {
            part.count_threads(cgroup, sample);
            part.count(cgroup, sample.at, weights);
        }
        self.record_memory(paged_in);
    }

    pub fn subtree(&self, index: usize) -> impl Iterator<Item = (usize, &CgroupHistory)> {
        (index..).zip(&self.cgroups[index..self.cgroups[index].end])
    }

    /// The part itself, then its parent, and so on up to the root.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = (usize, &CgroupHistory)> {
        std::iter::successors(Some(index), |&index| self.cgroups[index].parent)
            .map(|index| (index, &self.cgroups[index]))
    }

    fn record_disks(&mut self, sample: &Sample, weights: Weights) {
        if !self
            .disks
            .iter()
            .map(|load| &load.last.name)
            .eq(sample.disks.iter().map(|disk| &disk.name))
        {
            let mut old: FxHashMap<_, _> =
                self.disks.drain(..).map(|load| (load.last.name.clone(), load)).collect();
            let load = |disk: &crate::sample::Disk| {
                old.remove(&disk.name)
                    .unwrap_or_else(|| DiskLoad { last: disk.clone(), ..DiskLoad::default() })
            };
            self.disks = sample.disks.iter().map(load).collect();
        }
        self.disks
            .iter_mut()
            .zip(&sample.disks)
            .for_each(|(load, disk)| load.record(disk, weights));
    }

    /// Gives each of the sample's cgroups its part, and drops the parts of the dead.
    fn align(&mut self, sample: &Sample) {
        let same = |(part, cgroup): (&CgroupHistory, &crate::sample::Cgroup)| {
            part.cgroup.info.id == cgroup.info.id
        };
        // Parts from a checkpoint do not know their place in the tree yet.
        let is_placed = self.cgroups.first().is_some_and(|root| root.end == sample.cgroups.len());
        if is_placed && self.cgroups.iter().zip(&sample.cgroups).all(same) {
            return;
        }
        let old = std::mem::take(&mut self.cgroups);
        let mut old: FxHashMap<_, _> =
            old.into_iter().map(|part| (part.cgroup.info.id, part)).collect();
        self.cgroups.reserve_exact(sample.cgroups.len());
        let mut ancestors: Vec<usize> = Vec::new();
        for (index, cgroup) in sample.cgroups.iter().enumerate() {
            let part = old.remove(&cgroup.info.id).unwrap_or_else(|| CgroupHistory {
                first_seen: sample.at,
                ..CgroupHistory::default()
            });
            ancestors.truncate(usize::from(cgroup.info.depth).clamp(1, DEEPEST));
            self.cgroups.push(CgroupHistory { parent: ancestors.last().copied(), ..part });
            ancestors.push(index);
            ancestors.iter().for_each(|&ancestor| self.cgroups[ancestor].end = index + 1);
        }
    }

    fn record_memory(&mut self, node_paged_in: Bytes) {
        let node_is_short = self.reclaim.over(Horizon::Now) > 0.0;
        let mut squeezed = vec![node_is_short; self.cgroups.len()];
        for (index, part) in self.cgroups.iter_mut().enumerate() {
            let at_limit =
                part.cgroup.limit.is_some_and(|limit| part.cgroup.usage >= Some(limit * 0.97));
            squeezed[index] |= at_limit || part.parent.is_some_and(|parent| squeezed[parent]);
            part.subtree = Totals::default();
        }

        // Children come after their parents, so this order has their sums ready.
        let mut top_level_usage = Bytes::ZERO;
        for index in (0..self.cgroups.len()).rev() {
            let part = &mut self.cgroups[index];
            let own = match part.parent {
                Some(_) => part.cgroup.detail.map(|detail| detail.own),
                None => self.memory.map(|memory| {
                    memory.breakdown.outside(
                        part.subtree.breakdown,
                        memory.total - memory.free - top_level_usage,
                    )
                }),
            };
            if let Some(own) = own {
                let refaulted =
                    part.gained.get(Counter::RefaultedBytes).map_or(node_paged_in, Bytes);
                part.hold(own, self.at, refaulted, squeezed[index]);
            }
            part.subtree.add(part.own_totals());

            let held = match part.parent {
                None => self.memory.map(|memory| memory.breakdown.held()),
                _ => {
                    (part.cgroup.info.role == Role::PodGroup).then(|| part.subtree.breakdown.held())
                }
            };
            if let Some(held) = held {
                part.subtree_held
                    .get_or_insert_with(|| Series::flat(self.at, held))
                    .record(self.at, held);
            }
            if let Some(parent) = part.parent {
                if parent == 0 {
                    top_level_usage += part.cgroup.usage.unwrap_or_default();
                }
                let totals = part.subtree;
                self.cgroups[parent].subtree.add(totals);
            }
        }
    }
}
