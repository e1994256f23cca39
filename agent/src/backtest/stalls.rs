//! The stalls that a history shows. They are judged from its figures alone, never from a warning.

use serde::Serialize;

use super::spans::{HIGH_USE, SAME_TROUBLE, between};
use crate::{
    sample::units::{WallTime, two_decimals},
    sources::past::Health,
};

/// The kernel counts kills at a container's own limit as well, so a kill is the node's only while
/// this share of its memory is in use. A guess.
const KILL_IS_THE_NODES: f64 = 0.97;

/// A node of high use has stalled when all its tasks wait for memory for this share of the time.
/// A guess.
const STALLED: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    MemoryRanOut,
    OomKill,
    MemoryPressure,
    NotReady,
    Silent,
}

impl Sign {
    /// `used` is the share of the memory that is not available.
    pub fn of(health: &Health, used: f64) -> Option<Self> {
        match used {
            1.0.. => Some(Self::MemoryRanOut),
            KILL_IS_THE_NODES.. if health.oom_kills > Some(0) => Some(Self::OomKill),
            HIGH_USE.. if health.stalled >= Some(STALLED) => Some(Self::MemoryPressure),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Stall {
    pub node: String,
    /// Of its first sign and of its last.
    pub at: WallTime,
    pub until: WallTime,
    /// In the order in which they first showed.
    pub signs: Vec<Sign>,
    /// At the last sample up to its start, from 0 to 1.
    pub memory_used: Option<f64>,
    /// How long before it each kind of alert began. `None` if that did not come ahead.
    pub warning_lead_seconds: Option<u64>,
    pub page_lead_seconds: Option<u64>,
    pub node_mixin_lead_seconds: Option<u64>,
}

/// One node's.
#[derive(Default)]
pub struct Stalls(pub Vec<Stall>);

impl Stalls {
    pub fn note(
        &mut self,
        node: &str,
        sign: Sign,
        (at, until): (WallTime, WallTime),
        used: Option<f64>,
    ) {
        match self.0.last_mut().filter(|last| between(last.until, at) <= SAME_TROUBLE) {
            Some(stall) => {
                stall.until = stall.until.max(until);
                stall.signs.extend((!stall.signs.contains(&sign)).then_some(sign));
            }
            None => self.0.push(Stall {
                node: node.to_owned(),
                at,
                until,
                signs: vec![sign],
                memory_used: used.map(two_decimals),
                warning_lead_seconds: None,
                page_lead_seconds: None,
                node_mixin_lead_seconds: None,
            }),
        }
    }
}
