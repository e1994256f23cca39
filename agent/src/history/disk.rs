//! What is remembered of one disk.

use std::time::Duration;

use super::rates::{Horizon, Rate, Weights};
use crate::sample::{Disk, Traffic};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DiskHistory {
    pub last: Disk,
    /// The share of time with a request in flight.
    pub busy: Rate,
    pub reads: TrafficRates,
    pub writes: TrafficRates,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrafficRates {
    pub requests: Rate,
    /// Seconds of latency a second, which is the length of the queue.
    pub queue: Rate,
    pub bytes: Rate,
}

impl DiskHistory {
    pub(super) fn record(&mut self, disk: &Disk, weights: Weights) {
        self.busy.record(disk.busy.saturating_sub(self.last.busy).as_secs_f64(), weights);
        self.reads.record(disk.reads, self.last.reads, weights);
        self.writes.record(disk.writes, self.last.writes, weights);
        self.last.clone_from(disk);
    }

    /// How many requests are in flight.
    pub fn queue(&self) -> f64 {
        self.reads.queue.over(Horizon::Now) + self.writes.queue.over(Horizon::Now)
    }

    /// Completed requests a second.
    pub fn requests(&self) -> f64 {
        self.reads.requests.over(Horizon::Now) + self.writes.requests.over(Horizon::Now)
    }

    pub fn is_mostly_writes(&self) -> bool {
        self.writes.queue.over(Horizon::Now) > self.reads.queue.over(Horizon::Now)
    }

    /// The mean latency of reads or of writes, whichever is worse.
    pub fn latency(&self) -> Duration {
        self.reads.latency().max(self.writes.latency())
    }
}

impl TrafficRates {
    fn record(&mut self, now: Option<Traffic>, before: Option<Traffic>, weights: Weights) {
        let (now, before) = now.zip(before).unwrap_or_default();
        self.requests.record(now.requests.saturating_sub(before.requests) as f64, weights);
        self.queue.record(now.time.saturating_sub(before.time).as_secs_f64(), weights);
        self.bytes.record((now.bytes - before.bytes).0 as f64, weights);
    }

    fn latency(&self) -> Duration {
        // With less than a request a second, the mean would rest on old ones.
        let seconds = self.queue.over(Horizon::Now) / self.requests.over(Horizon::Now).max(1.0);
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }
}
