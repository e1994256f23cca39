//! The monotonic clock, which the probes use too.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// The time since boot.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}
