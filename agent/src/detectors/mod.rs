//! Detectors turn the history into findings. They do no IO, read no clock and keep
//! no state; the tracker in `incidents` makes stable warnings of what they find.

mod blame;
mod cpu;
mod disk;
pub mod memory;
mod pids;
mod stuck;
mod trend;

use std::{fmt, sync::Arc, time::Duration};

pub use blame::LISTED;
use minicbor::{Decode, Encode};
use serde::{Serialize, Serializer};

use crate::{history::History, sample::Workload};

type Detector = fn(&History, &[Finding]) -> Option<Finding>;

/// Each sees what those before it have found, so causes come before their effects.
const DETECTORS: &[Detector] = &[
    memory::exhaustion::detect,
    memory::thrash::detect,
    disk::detect,
    memory::limit::detect,
    stuck::detect,
    pids::detect,
    cpu::detect,
];

pub fn detect(history: &History) -> Vec<Finding> {
    let mut findings = Vec::new();
    for detector in DETECTORS {
        findings.extend(detector(history, &findings));
    }
    findings
}

pub use crate::kinds::Kind;

impl Kind {
    pub fn is_akin_to(self, other: Self) -> bool {
        self.family() == other.family()
    }
}

impl<C> Encode<C> for Kind {
    fn encode<W: minicbor::encode::Write>(
        &self,
        out: &mut minicbor::Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        out.u32(self.row().tag)?.ok()
    }
}

impl<C> Decode<'_, C> for Kind {
    fn decode(input: &mut minicbor::Decoder, _: &mut C) -> Result<Self, minicbor::decode::Error> {
        let tag = input.u32()?;
        Self::from_tag(tag).ok_or(minicbor::decode::Error::unknown_variant(tag.into()))
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Severity {
    #[n(0)]
    Info,
    #[n(1)]
    Warning,
    #[n(2)]
    Critical,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Info, Self::Warning, Self::Critical];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

macro_rules! shown_by_name {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }
    )*};
}
shown_by_name!(Severity);

#[derive(Clone, Debug, PartialEq, Serialize, Encode, Decode)]
#[cbor(map)]
pub struct Finding {
    #[n(0)]
    pub kind: Kind,
    #[n(1)]
    pub severity: Severity,
    /// Zero if the stall is here, and `None` if none is forecast.
    #[serde(rename = "seconds_to_stall", serialize_with = "whole_seconds")]
    #[n(2)]
    pub time_to_stall: Option<Duration>,
    /// The workload behind more than half of the cause.
    #[cbor(n(3), with = "crate::sample::cbor::optional_arc")]
    pub culprit: Option<Arc<Workload>>,
    /// The other workloads behind it, the largest first.
    #[cbor(n(4), decode_with = "crate::sample::cbor::few")]
    pub contributors: Vec<Contributor>,
    #[cbor(n(5), decode_with = "crate::sample::cbor::few")]
    pub victims: Vec<Victim>,
    #[n(6)]
    pub summary: String,
    #[n(7)]
    pub advice: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Encode, Decode)]
#[cbor(map)]
pub struct Contributor {
    #[serde(flatten)]
    #[cbor(n(0), with = "crate::sample::cbor::arc")]
    pub workload: Arc<Workload>,
    /// Its part of the cause, from 0 to 1.
    #[n(1)]
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Encode, Decode)]
#[cbor(map)]
pub struct Victim {
    #[serde(flatten)]
    #[cbor(n(0), with = "crate::sample::cbor::arc")]
    pub workload: Arc<Workload>,
    /// The share of time that it is stalled. For `tasks_stuck`, its stuck threads.
    #[n(1)]
    pub stalled: f64,
    /// For `tasks_stuck`: the kernel function that its oldest wait is in.
    #[n(2)]
    pub wait_site: Option<String>,
    /// For `tasks_stuck`: the age of that wait.
    #[serde(rename = "oldest_wait_seconds", serialize_with = "whole_seconds")]
    #[n(3)]
    pub oldest_wait: Option<Duration>,
}

fn whole_seconds<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs()).serialize(serializer)
}
