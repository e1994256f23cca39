//! Sums the cgroups of each workload.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::growth::{Growers, LEAST_GROWTH};
use crate::{
    history::{CgroupHistory, History, Horizon},
    incidents::Warning,
    sample::{
        Counter, Counters, Processes, Role, Stuck, Workload,
        units::{ByteRate, Bytes, Threads},
    },
};

const PROCESSES_LISTED: usize = 5;

/// What a workload holds, and what it has been doing lately.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub workload: Arc<Workload>,
    /// A slice or a pod's own cgroup: of no interest until it does something.
    pub is_minor: bool,
    /// What its counters gained in the last sample.
    pub gained: Counters,
    pub held: Option<Bytes>,
    /// The tightest that is its own or its pod's.
    pub limit: Option<Bytes>,
    /// Zero unless its peaks keep rising.
    pub growth: ByteRate,
    /// The name of the node's daemon in it.
    pub daemon: Option<String>,
    pub stuck: Option<Box<Stuck>>,
    pub processes: Option<Arc<Processes>>,
    pub oldest_request: Option<Duration>,
    /// Recent stall and growth in one figure. Zero for a workload at rest.
    pub interest: f64,
    rates: [f32; Counter::COUNT],
}

impl Activity {
    /// Per second, over about the last 15 s.
    pub fn rate(&self, counter: Counter) -> Option<f64> {
        self.gained.get(counter).map(|_| self.rates[counter as usize].into())
    }

    /// Seconds stalled per second. Reclaim, D state and PSI overlap.
    pub fn stalled(&self) -> f64 {
        use Counter::*;
        let sum = |counters: &[Counter]| {
            counters.iter().map(|&counter| self.rates[counter as usize]).sum::<f32>()
        };
        let waits = sum(&Counter::WAITS);
        waits.max(sum(&[ReclaimNode, ReclaimLimit])).max(sum(&[PressureMemory])).into()
    }

    pub fn is_blamed(&self, warnings: &[Warning]) -> bool {
        warnings.iter().any(|warning| warning.finding.culprit.as_ref() == Some(&self.workload))
    }

    /// A pod without names has all of its memory in what is otherwise minor.
    pub(super) fn is_listed(&self, warnings: &[Warning]) -> bool {
        !self.is_minor
            || self.interest > 0.0
            || self.held >= Some(LEAST_GROWTH)
            || self.stuck.is_some()
            || self.is_blamed(warnings)
    }

    fn add_stuck(&mut self, stuck: &Stuck) {
        let sum = &mut **self.stuck.get_or_insert_default();
        let threads = Threads(sum.threads.0.saturating_add(stuck.threads.0));
        if stuck.oldest >= sum.oldest {
            sum.clone_from(stuck);
        }
        sum.threads = threads;
    }

    fn add_processes(&mut self, processes: &Arc<Processes>) {
        let Some(sum) = &mut self.processes else {
            return self.processes = Some(processes.clone());
        };
        let sum = Arc::make_mut(sum);
        sum.count = sum.count.saturating_add(processes.count);
        sum.largest.extend_from_slice(&processes.largest);
        sum.largest.sort_by_key(|process| Reverse(process.resident));
        sum.largest.truncate(PROCESSES_LISTED);
    }

    fn add(&mut self, part: &CgroupHistory, node_memory: Bytes) {
        self.gained.add_all(&part.gained);
        self.oldest_request = self.oldest_request.max(part.cgroup.oldest_request);
        self.daemon = self.daemon.take().or_else(|| part.daemon().map(str::to_owned));
        part.cgroup.stuck.iter().for_each(|stuck| self.add_stuck(stuck));
        part.cgroup.processes.iter().for_each(|processes| self.add_processes(processes));
        if let Some(held) = &part.held {
            *self.held.get_or_insert_default() += part.own.held();
            // Taking a hundredth of the node in half a minute ranks with a full stall.
            let grown = held.latest() - held.recent_peak(30..40);
            if grown >= LEAST_GROWTH {
                self.interest += grown.share_of(node_memory) * 100.0;
            }
        }
        if !part.is_idle() {
            for (counter, rate) in Counter::ALL.into_iter().zip(&mut self.rates) {
                *rate += part.rate(counter, Horizon::Lasting) as f32;
            }
        }
    }
}

pub fn summarise(history: &History, growers: &mut Growers) -> Vec<Activity> {
    /// Less stall or disk time than this, per second, is rest.
    const REST: f64 = 0.0005;
    let node_memory = history.memory.map_or(Bytes(u64::MAX), |memory| memory.total);
    growers.advance();
    let mut indices =
        FxHashMap::with_capacity_and_hasher(history.cgroups.len(), Default::default());
    let mut workloads: Vec<Activity> = Vec::with_capacity(history.cgroups.len());
    for (position, part) in history.cgroups.iter().enumerate() {
        // The first part of a workload is its top.
        let index = *indices.entry(&part.workload().cgroup).or_insert_with(|| {
            let above = history.lineage(position).skip(1).filter(|(_, it)| it.has_private_limit());
            workloads.push(Activity {
                workload: part.workload().clone(),
                is_minor: part.cgroup.info.role != Role::Plain && part.parent.is_some(),
                limit: above.map(|(_, it)| it).chain([part]).filter_map(|it| it.cgroup.limit).min(),
                ..Activity::default()
            });
            workloads.len() - 1
        });
        workloads[index].add(part, node_memory);
        workloads[index].growth.0 += growers.rate(part).0;
    }
    for activity in &mut workloads {
        let busy = activity.stalled()
            + [Counter::BlockTime, Counter::OomKills]
                .map(|counter| activity.rate(counter).unwrap_or(0.0))
                .iter()
                .sum::<f64>();
        activity.interest += if busy >= REST { busy } else { 0.0 };
    }
    workloads
}
