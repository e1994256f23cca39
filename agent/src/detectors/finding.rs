//! What a detector reports: facts about one pool or disk, as of one sample.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, IntoStaticStr, VariantArray};

use super::{blame::Blame, victims::Victim};
use crate::{
    history::Purpose,
    kinds::Kind,
    pools::Scope,
    sample::{
        Workload,
        units::{ByteRate, Bytes, Quantity, Threads},
    },
};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumCount,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub blame: Blame,
    /// The node's daemons first, then the worst hit. The culprit is never among them.
    pub victims: Vec<Victim>,
    pub facts: Facts,
    pub hold: Hold,
    /// How long it may be until its detector looks again, if not at the next sample.
    pub next_look: Duration,
    /// It is about a pool that neither the node's daemons nor its pods depend on.
    pub is_local: bool,
}

/// A cause that is measured over hours can be missed for minutes and still go on. So its finding
/// asks to be held for longer than usual.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hold {
    pub time: Duration,
    /// With more headroom than this, in its resource's base units, the cause is gone after all.
    pub most_headroom: u64,
}

/// The figures of each mechanism.
#[derive(Clone, Debug, PartialEq)]
pub enum Facts {
    /// A pool is being used up.
    Trend(Trend),
    /// A pool is all but used up, and the kernel refuses requests for it.
    Exhausted { scope: Scope, capacity: Quantity, headroom: Quantity, took: Quantity },
    /// A pool's ordinary peaks fill it. `peak` is their height, and `is_proven` says that they
    /// have done so more than once.
    Undersized {
        scope: Scope,
        capacity: Quantity,
        headroom: Quantity,
        peak: Quantity,
        is_proven: bool,
    },
    /// Workloads stall because a pool of memory is short. `took` is what the culprit, or else
    /// all who grew, took lately. `spare` is given if the pool seems far from full.
    Thrash {
        scope: Scope,
        stalled: usize,
        paging_in: ByteRate,
        took: Option<Bytes>,
        set_aside: Option<Purpose>,
        spare: Option<Bytes>,
    },
    /// One workload stalls at its own memory limit. Without `paging_in`, it is throttled there.
    LimitThrash { paging_in: Option<ByteRate> },
    /// `delayed` counts the victims, of which only some are listed.
    SlowDisk { disk: String, latency: Duration, delayed: usize, cause: DiskCause },
    /// `oldest` is the longest wait that counts as a hang.
    Stuck { threads: Threads, oldest: Victim, cause: WaitCause },
    /// A daemon waits for a CPU for the share `waiting` of its time.
    Starved { daemon: String, waiting: f64, busy_cpus: f64 },
    /// The hypervisor takes this share of the CPU time.
    Steal { share: f64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trend {
    pub scope: Scope,
    pub total: Growth,
    /// The culprit's part of `total`.
    pub culprit: Option<Growth>,
    /// How many of the growers are new workloads, if it is mostly their arrival that fills the pool.
    pub arrivals: Option<usize>,
    /// What the memory is set aside for, if it is mostly that which fills the pool.
    pub set_aside: Option<Purpose>,
    pub headroom: Quantity,
    /// The headroom if all that is untested proves spare, where that is much more.
    pub best_case: Option<Quantity>,
    /// `None` if the growers' own limits will stop them in time.
    pub time_to_stall: Option<Duration>,
    /// The time to the stall if swap, against expectation, does help or does not.
    pub otherwise: Option<Duration>,
    /// How far an ordinary peak rises, and when that no longer fits, if that is much sooner.
    pub peak: Option<(Quantity, Duration)>,
    /// It is mostly growth that is to be expected of those who grow, so nobody is to blame.
    pub is_ordinary: bool,
    /// The limit on the largest grower only slows it.
    pub is_only_throttled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub grown: Quantity,
    /// An amount, and the symbol of the unit of time in which it is added.
    pub rate: (Quantity, &'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DiskCause {
    /// The node is short of memory, and its writes to swap fill the queue.
    Swapping,
    /// Dirty pages fill the queue, and need `drain` to be written.
    Backlog { dirty: Bytes, drain: Duration },
    /// These thrash at their own memory limits.
    LimitThrash(Vec<Arc<Workload>>),
    /// The suspects' own requests fill the queue.
    Requests,
    /// The disk is slow although its queue is short.
    Device,
}

/// What the kernel function that a thread waits in says of the cause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitCause {
    /// A network filesystem's server, or a FUSE daemon.
    Server,
    FrozenFilesystem,
    Unknown,
}

impl Finding {
    /// Leaves the culprit out of `victims`, and lists only so many.
    pub fn new(
        kind: Kind,
        severity: Severity,
        blame: Blame,
        mut victims: Vec<Victim>,
        facts: Facts,
    ) -> Self {
        victims.retain(|victim| blame.culprit().is_none_or(|it| it.workload != victim.workload));
        victims.sort_by_key(|victim| victim.daemon.is_none());
        victims.truncate(super::blame::LISTED);
        Self {
            kind,
            severity,
            blame,
            victims,
            facts,
            hold: Hold::default(),
            next_look: Duration::ZERO,
            is_local: false,
        }
    }

    /// Zero if the stall is here, and `None` if none is forecast.
    pub fn time_to_stall(&self) -> Option<Duration> {
        match &self.facts {
            Facts::Trend(trend) => trend.time_to_stall,
            Facts::Stuck { .. } | Facts::Undersized { .. } => None,
            _ if self.severity == Severity::Info => None,
            _ => Some(Duration::ZERO),
        }
    }
}
