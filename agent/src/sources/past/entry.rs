//! What a stored history says of one node, figure by figure.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use crate::sample::{
    Workload,
    units::{Bytes, WallTime},
};

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub u64);

impl Millis {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn minus(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(time.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn wall(self) -> WallTime {
        WallTime(self.0 / 1000)
    }
}

/// The stored history of some nodes.
pub trait Past: Sync {
    /// In the order of their names.
    fn nodes(&self) -> &[String];

    /// The entries of the node at this index, in the order of time.
    fn entries(&self, node: usize) -> Result<Box<dyn Iterator<Item = Result<Entry>> + '_>>;

    /// The first and the last moment that any node may have an entry for.
    fn period(&self) -> (Millis, Millis);

    /// False if the monitoring itself is known to have been down between these times.
    fn was_watching(&self, _from: Millis, _until: Millis) -> Result<bool> {
        Ok(true)
    }
}

pub enum Entry {
    Row(Row),
    Reading(Reading),
}

impl Entry {
    pub fn time(&self) -> Millis {
        match self {
            Self::Row(Row { time, .. }) | Self::Reading(Reading { time, .. }) => *time,
        }
    }
}

/// What one workload held at one time.
pub struct Row {
    pub time: Millis,
    pub subject: Arc<Subject>,
    pub held: Bytes,
    pub limit: Option<Bytes>,
}

/// Whom a row is about.
#[derive(Default)]
pub struct Subject {
    /// Equal for the rows of one series, and different for all others on the node.
    pub key: u64,
    pub workload: Arc<Workload>,
    /// A restart would have changed the key, so a workload that has it again has run all the time.
    pub is_one_run: bool,
    pub request: Option<Bytes>,
    pub owner: Option<Arc<String>>,
}

/// One figure of the node as a whole.
#[derive(Clone, Copy)]
pub struct Reading {
    pub time: Millis,
    pub figure: Figure,
}

#[derive(Clone, Copy)]
pub enum Figure {
    Total(Bytes),
    Available(Bytes),
    Mapped(Bytes),
    Shmem(Bytes),
    /// Since boot.
    OomKills(u64),
    /// The time since boot in which all tasks that had work waited for memory.
    Stalled(Duration),
    Booted(WallTime),
    /// Kubernetes's Ready condition.
    Ready(bool),
}
