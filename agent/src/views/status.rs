//! `/status` as a client reads it. The agent may be older or newer than the client, so
//! kinds are text and later fields are optional. A [`Text`] is made printable on the way in.

use std::{collections::BTreeMap, fmt, ops::Deref, time::Duration};

use serde::Deserialize;

use super::printable;
use crate::{
    sample::{
        Cordon, Rejection, ResourceTotals, Spec, Workload,
        units::{Bytes, WallTime},
    },
    snapshot::{
        Snapshot,
        status::{self, Listing},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "String")]
pub struct Text(String);

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(printable(&text))
    }
}

impl Deref for Text {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// A workload.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Labels")]
pub struct Name {
    pub cgroup: String,
    pub shown: Text,
}

#[derive(Deserialize)]
struct Labels {
    cgroup: String,
    namespace: Option<String>,
    pod: Option<String>,
    container: Option<String>,
}

impl From<Labels> for Name {
    fn from(Labels { cgroup, namespace, pod, container }: Labels) -> Self {
        let workload = Workload { cgroup, namespace, pod, container };
        Self { shown: workload.to_string().into(), cgroup: workload.cgroup }
    }
}

#[derive(Deserialize)]
pub struct Status {
    pub node: Option<Text>,
    /// The most severe first.
    pub warnings: Vec<Warning>,
    pub previous_boot: Option<PreviousBoot>,
    pub memory: Option<Memory>,
    /// Seconds ago, and the headroom then. The oldest comes first.
    #[serde(default)]
    pub headroom_history: Vec<(u64, Bytes)>,
    pub workloads: Vec<Usage>,
    pub listable_workloads: Option<usize>,
    pub kubernetes: Option<Kubernetes>,
    pub sources: Vec<Source>,
    pub sampled_at: WallTime,
    pub sample_age_seconds: f64,
}

#[derive(Deserialize)]
pub struct Warning {
    pub kind: Text,
    pub severity: Text,
    pub seconds_to_stall: Option<u64>,
    pub culprit: Option<Name>,
    pub culprit_spec: Option<Spec>,
    pub contributors: Vec<Contributor>,
    pub victims: Vec<Victim>,
    pub summary: Text,
    pub advice: Text,
    pub since: WallTime,
}

#[derive(Deserialize)]
pub struct PreviousBoot {
    pub ended_at: WallTime,
    pub summary: Text,
}

#[derive(Deserialize)]
pub struct Contributor {
    #[serde(flatten)]
    pub name: Name,
    pub share: f64,
}

#[derive(Deserialize)]
pub struct Victim {
    #[serde(flatten)]
    pub name: Name,
    pub stalled: f64,
    pub wait_site: Option<Text>,
    pub oldest_wait_seconds: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Memory {
    pub headroom_bytes: Bytes,
    pub headroom_best_case_bytes: Bytes,
    pub capacity_bytes: Bytes,
}

#[derive(Deserialize)]
pub struct Usage {
    #[serde(flatten)]
    pub name: Name,
    pub stalled: Option<f64>,
    pub stalled_by: BTreeMap<String, f64>,
    pub held_bytes: Option<Bytes>,
    pub limit_bytes: Option<Bytes>,
    pub growth_bytes_per_second: Option<f64>,
    pub io_time: Option<f64>,
    pub daemon: Option<Text>,
    pub stuck: Option<Stuck>,
    pub processes: Option<Processes>,
}

#[derive(Deserialize)]
pub struct Stuck {
    pub threads: usize,
    pub oldest_wait_seconds: u64,
    pub wait_site: Option<Text>,
    pub process: Option<Text>,
}

#[derive(Deserialize)]
pub struct Processes {
    pub count: usize,
    pub largest: Vec<Process>,
}

#[derive(Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: Text,
    pub resident_bytes: Bytes,
}

#[derive(Deserialize)]
pub struct Kubernetes {
    pub summary: Text,
    pub resources: Vec<ResourceTotals>,
    pub cordon: Option<Cordon>,
    pub rejections: Vec<Rejection>,
}

#[derive(Deserialize)]
pub struct Source {
    pub name: Text,
    pub problem: Option<Text>,
}

impl Status {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }

    /// It fails only for a figure that is no number, as in a damaged recording.
    pub fn of(snapshot: &Snapshot, age: Duration, listing: Listing) -> serde_json::Result<Self> {
        Self::parse(status::render(snapshot, age, listing).as_bytes())
    }

    pub fn usage(&self, name: &Name) -> Option<&Usage> {
        self.workloads.iter().find(|usage| usage.name.cgroup == name.cgroup)
    }
}

impl Usage {
    /// The sum of the measured reasons for a stall whose keys start so.
    pub fn stalled_in(&self, prefix: &str) -> Option<f64> {
        let matching = self.stalled_by.iter().filter(|(key, _)| key.starts_with(prefix));
        matching.map(|(_, share)| *share).reduce(|a, b| a + b)
    }
}
