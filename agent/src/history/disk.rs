//! What is remembered of one disk.

use std::time::Duration;

use super::rates::{Horizon, Rate, Weights};
use crate::sample::{Disk, Traffic};

/// A disk is saturated if it is busy for this share of the time, with this latency. Both are
/// guesses.
const SATURATED: (f64, Duration) = (0.8, Duration::from_millis(20));

/// A mean latency like a spinning disk's, over this many requests, shows a slow device. Both are
/// guesses.
const SLOW_MEAN: Duration = Duration::from_millis(4);
const ENOUGH_REQUESTS: f64 = 100.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DiskHistory {
    pub last: Disk,
    /// The share of time with a request in flight.
    pub busy: Rate,
    pub reads: TrafficRates,
    pub writes: TrafficRates,
    /// The requests a second that it completed when it was last saturated.
    pub ceiling: Option<f32>,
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

        let requests = self.requests() as f32;
        self.ceiling =
            match self.busy.over(Horizon::Now) >= SATURATED.0 && self.latency() >= SATURATED.1 {
                true => Some(requests),
                false => self.ceiling.map(|ceiling| ceiling.max(requests)),
            };
    }

    /// How many requests a second it can take. `None` unless it has shown itself to be slow: by
    /// being saturated, or by its mean latency.
    pub fn most_requests(&self) -> Option<f64> {
        let all = || self.last.reads.iter().chain(&self.last.writes);
        let requests: f64 = all().map(|traffic| traffic.requests as f64).sum();
        let latency = all().map(|traffic| traffic.time.as_secs_f64()).sum::<f64>() / requests;
        let is_slow = requests >= ENOUGH_REQUESTS && latency >= SLOW_MEAN.as_secs_f64();
        self.ceiling.map(f64::from).or(is_slow.then(|| 1.0 / latency))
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
