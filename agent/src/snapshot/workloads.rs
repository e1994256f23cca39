//! Sums the cgroups of each workload.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{growth::GrowthRates, warning::Warning};
use crate::{
    history::{self, CgroupHistory, History, Horizon},
    sample::{
        Counter, Counters, Processes, Role, Stuck, Workload,
        units::{Amount, ByteRate, Bytes},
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

    /// Seconds stalled per second, summed over threads.
    pub fn stalled(&self) -> f64 {
        let rate = |counter: Counter| f64::from(self.rates[counter as usize]);
        history::stalled(rate, Counter::WAITS.map(rate).iter().sum())
    }

    pub fn is_blamed(&self, warnings: &[Warning]) -> bool {
        warnings.iter().any(|warning| warning.culprit.as_ref() == Some(&self.workload))
    }

    /// A pod's own cgroup is minor, but until its containers have names it holds all their memory.
    pub(super) fn is_listed(&self, warnings: &[Warning]) -> bool {
        !self.is_minor
            || self.interest > 0.0
            || self.held >= Some(Bytes::NOISE)
            || self.stuck.is_some()
            || self.is_blamed(warnings)
    }

    fn add_stuck(&mut self, stuck: &Stuck) {
        let sum = &mut **self.stuck.get_or_insert_default();
        let threads = sum.threads + stuck.threads;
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

    fn add(&mut self, cgroup: &CgroupHistory, node_memory: Bytes) {
        self.gained.add_all(&cgroup.gained);
        self.oldest_request = self.oldest_request.max(cgroup.last.oldest_request);
        self.daemon = self.daemon.take().or_else(|| cgroup.daemon().map(str::to_owned));
        cgroup.last.stuck.iter().for_each(|stuck| self.add_stuck(stuck));
        cgroup.last.processes.iter().for_each(|processes| self.add_processes(processes));
        if let Some(held) = &cgroup.held {
            *self.held.get_or_insert_default() += cgroup.own.held();
            // Taking a hundredth of the node in half a minute ranks with a full stall.
            let grown = held.latest() - held.recent_peak(30..40);
            if grown >= Bytes::NOISE {
                self.interest += grown.share_of(node_memory) * 100.0;
            }
        }
        if !cgroup.stalls.is_idle() {
            for (counter, rate) in Counter::ALL.into_iter().zip(&mut self.rates) {
                *rate += cgroup.stalls.rate(counter, Horizon::Lasting) as f32;
            }
        }
    }
}

pub fn summarise(history: &History, growth: &mut GrowthRates) -> Vec<Activity> {
    /// Less stall or disk time than this, per second, is rest. A guess.
    const REST: f64 = 0.0005;
    let node_memory = history.memory.map_or(Bytes(u64::MAX), |memory| memory.total);
    growth.advance();
    let mut indices =
        FxHashMap::with_capacity_and_hasher(history.cgroups.len(), Default::default());
    let mut workloads: Vec<Activity> = Vec::with_capacity(history.cgroups.len());
    for (position, cgroup) in history.cgroups.iter().enumerate() {
        // A workload's topmost cgroup comes first.
        let index = *indices.entry(&cgroup.workload().cgroup).or_insert_with(|| {
            workloads.push(Activity {
                workload: cgroup.workload().clone(),
                is_minor: cgroup.last.info.role != Role::Plain && !cgroup.is_root(),
                limit: history
                    .ancestors(position)
                    .filter(|&(index, it)| index == position || !it.is_shared())
                    .filter_map(|(_, it)| it.last.tightest_limit())
                    .min(),
                ..Activity::default()
            });
            workloads.len() - 1
        });
        workloads[index].add(cgroup, node_memory);
        workloads[index].growth.0 += growth.rate(cgroup).0;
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
