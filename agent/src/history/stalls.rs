//! The rates of a cgroup's counters, and how much of its time they show it to be stalled.

use std::time::Duration;

use super::rates::{Horizon, Rate, Weights};
use crate::sample::{Counter, Counters, units::Bytes};

/// A workload that is stalled for less of its time is not harmed. A guess.
pub const NOTABLE_STALL: f64 = 0.1;

/// Less reclaim or paging a second explains no stall: even a slow disk does 32 reads of a page.
pub const NOTABLE_PAGING: Bytes = Bytes::kib(128);

/// A major fault reads at least one page, and no architecture has smaller pages than this. The
/// size on this machine would be wrong for a recording from another.
const LEAST_MAJOR_FAULT: Bytes = Bytes::kib(4);

/// Seconds stalled a second, given the time in D state. Direct reclaim, D state and PSI measure
/// overlapping time, so the largest counts and not their sum.
pub fn stalled(rate: impl Fn(Counter) -> f64, in_d_state: f64) -> f64 {
    let reclaim = rate(Counter::ReclaimNode) + rate(Counter::ReclaimLimit);
    in_d_state.max(reclaim).max(rate(Counter::PressureMemory))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stalls {
    pub rates: [Rate; Counter::COUNT],
    /// The share of time in which it has a thread in D state. This and the next are capped at
    /// one in each sample, so that a brief wait of many threads does not pass for a long stall.
    pub blocked: Rate,
    /// The share of time in which it waits for memory.
    pub memory: Rate,
}

impl Stalls {
    pub fn rate(&self, counter: Counter, horizon: Horizon) -> f64 {
        self.rates[counter as usize].over(horizon)
    }

    /// Bytes a second that it had to read back in. Major faults cover swap, and kernels that
    /// count no refaults.
    pub fn paging_in(&self, horizon: Horizon) -> f64 {
        let faulted = self.rate(Counter::MajorFaults, horizon) * LEAST_MAJOR_FAULT.0 as f64;
        self.rate(Counter::RefaultedBytes, horizon).max(faulted)
    }

    pub fn is_paging_in(&self) -> bool {
        self.paging_in(Horizon::Now) >= NOTABLE_PAGING.0 as f64
    }

    /// Whether all its rates are zero.
    pub fn is_idle(&self) -> bool {
        self.rates.iter().chain([&self.blocked, &self.memory]).all(|rate| rate.is_zero())
    }

    /// The counters that are read seldom gained their amounts over `between_readings`.
    pub(super) fn record(
        &mut self,
        gained: &Counters,
        between_readings: Duration,
        weights: Weights,
    ) {
        if gained.is_zero() && self.is_idle() {
            return;
        }
        let gain =
            |counter: Counter| gained.get(counter).unwrap_or(0) as f64 / counter.steps_per_unit();
        for (counter, rate) in Counter::ALL.into_iter().zip(&mut self.rates) {
            let over = if counter.is_read_seldom() { between_readings } else { weights.elapsed };
            rate.measure(gain(counter), over);
            rate.advance(weights);
        }
        let elapsed = weights.elapsed.as_secs_f64();
        self.blocked.record(Counter::WAITS.map(gain).iter().sum::<f64>().min(elapsed), weights);

        let latest = |counter| f64::from(self.rates[counter as usize].latest);
        // Only a kernel with PSI marks a wait for a refault as a wait for memory. On others,
        // the waits of a cgroup that is paging in are taken to be for that.
        let unmarked = match self.is_paging_in() {
            true => latest(Counter::WaitIo) + latest(Counter::WaitUnknown),
            false => 0.0,
        };
        let share = stalled(latest, latest(Counter::WaitMemory) + unmarked).min(1.0);
        self.memory.record(share * elapsed, weights);
    }
}
