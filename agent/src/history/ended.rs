//! What is remembered of workloads that have ended. It tells how large a new one may be expected
//! to get.

use std::time::Duration;

use super::{cgroup::CgroupHistory, lineage::Lineage};
use crate::sample::units::{Bytes, Uptime};

/// So many are kept, the largest.
const KEPT: usize = 64;

/// About as far as a series reaches back.
const REMEMBERED: Duration = Duration::from_secs(7 * 24 * 3600);

/// What lives longer is a service. A guess.
pub const LONGEST_JOB: Duration = Duration::from_secs(6 * 3600);

/// A workload that took more than this share of the memory may have been ended for it. A guess.
const MAY_BE_A_LEAK: f64 = 0.3;

/// A job may run this many times as long as an earlier one, and still be like it. A guess.
const LONGER: u32 = 4;

/// A later run stands for its lineage unless an earlier one was this many times as large. A guess.
const ALIKE: f64 = 1.15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ended {
    pub lineage: Lineage,
    pub at: Uptime,
    pub lived: Duration,
    pub peak: Bytes,
    /// What it held once it had levelled off, if it ever did.
    pub settled: Option<Bytes>,
}

/// The largest peak first, and one for each lineage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EndedWorkloads(pub Vec<Ended>);

impl EndedWorkloads {
    pub(super) fn record(&mut self, cgroup: &CgroupHistory, now: Uptime) {
        let Some(held) = &cgroup.held else { return };
        let mut ended = Ended {
            lineage: cgroup.lineage,
            at: now,
            lived: now.since(cgroup.last.info.born),
            peak: held.highest().max(cgroup.ended_leaks.size),
            settled: cgroup.settled(now),
        };
        self.0.retain(|it| now.since(it.at) <= REMEMBERED);
        if let Some(index) = self.0.iter().position(|it| it.lineage == ended.lineage) {
            let earlier = self.0.remove(index);
            ended.settled = ended.settled.max(earlier.settled);
            if earlier.peak > ended.peak * ALIKE {
                ended = Ended { settled: ended.settled, ..earlier };
            }
        }
        self.0.insert(self.0.partition_point(|it| it.peak > ended.peak), ended);
        self.0.truncate(KEPT);
    }

    pub fn iter(&self, now: Uptime) -> impl Iterator<Item = &Ended> {
        self.0.iter().filter(move |it| now.since(it.at) <= REMEMBERED)
    }

    pub fn of(&self, lineage: Lineage, now: Uptime) -> Option<&Ended> {
        self.iter(now).find(|it| it.lineage == lineage)
    }

    /// How large this node's jobs get, of those that last about as long as `age`. Where the largest
    /// took much of `memory`, it may have been a leak, and the second largest stands in.
    pub fn job_size(&self, age: Duration, now: Uptime, memory: Bytes) -> Option<Bytes> {
        let is_alike = |it: &&Ended| age <= it.lived * LONGER && it.lived <= LONGEST_JOB;
        let mut peaks = self.iter(now).filter(is_alike).map(|it| it.peak);
        peaks.next().filter(|&largest| largest <= memory * MAY_BE_A_LEAK).or_else(|| peaks.next())
    }
}
