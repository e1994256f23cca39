//! When growth towards a cliff is worth a warning, whatever it is that grows.
//!
//! The measure is the share of the headroom that the growth has used. It means the
//! same for a burst and a leak of days, on a small node and a large one.

use std::time::Duration;

use super::Severity;
use crate::history::Window;

/// The headroom is nearly gone when this share of it is left. A model that loads
/// into three quarters must stay clear of it, and a leak must reach it with a
/// tenth of its run still ahead.
pub const NEARLY_GONE: f64 = 0.18;

/// A step by a third must stay below the second, and a leak must reach it with
/// about half of its run still ahead.
const USED_FOR_INFO: f64 = 0.15;
const USED_FOR_WARNING: f64 = 0.44;

/// This share of the capacity is nearly nothing, whatever the growth began from.
const LAST_SCRAP: f64 = 0.02;

const CRITICAL_WITHIN: Duration = Duration::from_secs(600);
const WARNING_WITHIN: Duration = Duration::from_secs(6 * 3600);

/// Growth that shows only in a shorter window is a burst. Nobody could act on a
/// ticket for it, so it counts only when the headroom is nearly gone.
const SHORTEST: Duration = Duration::from_secs(16);

/// The `used_` fields are shares of the headroom, each within the one before.
pub struct Trend {
    pub window: Window,
    pub used_by_all: f64,
    /// By growth that no limit will stop in time.
    pub used_by_threats: f64,
    /// By such growth of established workloads.
    pub used_credibly: f64,
    /// The share of the capacity that is left.
    pub left: f64,
    pub time_to_stall: Option<Duration>,
}

impl Trend {
    pub fn severity(&self) -> Option<Severity> {
        let within = |time| self.time_to_stall.is_some_and(|left| left <= time);
        let used = self.used_by_threats;
        let nearly_gone =
            used >= 1.0 - NEARLY_GONE || (used >= USED_FOR_WARNING && self.left <= LAST_SCRAP);
        if nearly_gone && within(CRITICAL_WITHIN) {
            Some(Severity::Critical)
        } else if self.window.length() < SHORTEST {
            None
        } else if self.used_credibly >= USED_FOR_WARNING && within(WARNING_WITHIN) {
            Some(Severity::Warning)
        } else {
            (self.used_by_all >= USED_FOR_INFO).then_some(Severity::Info)
        }
    }
}
