//! The table of workloads that `top` and the page share.

use std::cmp::Ordering;

use crate::{
    sample::units::{ByteRate, Bytes},
    snapshot::{Status, status::Usage},
    wording::percent,
};

/// What stands for a value that is not measured.
pub const UNKNOWN: &str = "n/a";

pub const LEGEND: &str = "Reclaim, D state and IO time are summed over threads or requests: 200% is two at all times. n/a is not measured.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Memory,
    Limit,
    Growth,
    Reclaim,
    DState,
    IoTime,
}

impl Column {
    pub const ALL: [Self; 6] =
        [Self::Memory, Self::Limit, Self::Growth, Self::Reclaim, Self::DState, Self::IoTime];

    pub const fn title(self) -> &'static str {
        match self {
            Self::Memory => "Memory",
            Self::Limit => "Limit",
            Self::Growth => "Growth",
            Self::Reclaim => "Reclaim",
            Self::DState => "D state",
            Self::IoTime => "IO time",
        }
    }

    fn value(self, usage: &Usage) -> Option<f64> {
        match self {
            Self::Memory => usage.held_bytes.map(|held| held.0 as f64),
            Self::Limit => usage.limit_bytes.map(|limit| limit.0 as f64),
            Self::Growth => usage.growth_bytes_per_second.map(|rate| rate as f64),
            Self::Reclaim => usage.stalled_in("reclaim"),
            Self::DState => usage.stalled_in("dstate"),
            Self::IoTime => usage.io_time,
        }
    }

    pub fn cell(self, usage: &Usage) -> String {
        match (self, self.value(usage)) {
            (Self::Limit, None) if usage.held_bytes.is_some() => "none".to_owned(),
            (_, None) => UNKNOWN.to_owned(),
            (Self::Memory | Self::Limit, Some(bytes)) => Bytes(bytes as u64).to_string(),
            (_, Some(0.0)) => "0".to_owned(),
            (Self::Growth, Some(rate)) => format!("+{}", ByteRate::new(rate)),
            (_, Some(share)) => percent(share),
        }
    }

    /// Whether a cell has nothing to draw the eye to.
    pub fn is_quiet(self, usage: &Usage) -> bool {
        self.value(usage).is_none_or(|value| value == 0.0)
    }

    /// The largest first, and the unknown last.
    pub fn compare(self, a: &Usage, b: &Usage) -> Ordering {
        self.value(b).unwrap_or(-1.0).total_cmp(&self.value(a).unwrap_or(-1.0))
    }
}

/// Culprits, then victims, then those who stall, grow or hold most.
pub fn by_trouble(status: &Status) -> Vec<&Usage> {
    let mut rows: Vec<_> = status.workloads.iter().collect();
    // In tenths, so that rows do not change places with every flicker.
    let stall = |usage: &Usage| (usage.stalled.unwrap_or(0.0) * 10.0) as u64;
    rows.sort_by_cached_key(|usage| {
        let growth = usage.growth_bytes_per_second.unwrap_or(0);
        let trouble = (status.role(usage), stall(usage), growth, usage.held_bytes);
        (std::cmp::Reverse(trouble), usage.workload.to_string())
    });
    rows
}
