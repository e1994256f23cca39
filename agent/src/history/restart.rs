//! Notices a leak that has ended without its cgroup: the process was killed or restarted in it, or
//! its files were deleted. How far it got must not pass for a peak that the workload safely holds.

use std::time::Duration;

use super::{series::Series, window::Window};
use crate::sample::units::{Bytes, Uptime};

/// The memory of a killed workload is free again within this time. It took up to 4 s in the
/// lab's thrashing guests.
pub(super) const RELEASE_TAKES: Duration = Duration::from_secs(10);

/// A fall by the first share of the node's memory ends a leak if the growth before it was slow, and
/// one by the second however fast it was. A garbage collector gives back less, or more often. All
/// three are guesses.
const LARGE_FALL: f64 = 0.1;
const HUGE_FALL: f64 = 0.25;
const SLOW_GROWTH: Duration = Duration::from_secs(256);

/// What rises and falls more often than this is the workload's own cycle. A guess.
const MOST_LEAKS: u8 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EndedLeaks {
    pub count: u8,
    /// When the last one ended, and how much was given back.
    pub at: Uptime,
    pub size: Bytes,
    /// The workload's peak before that one began.
    pub level_before: Bytes,
}

/// The node's memory, whether next to none of it was left at the last sample, and the time between
/// samples.
#[derive(Clone, Copy)]
pub(super) struct NodeState {
    pub total: Bytes,
    pub was_full: bool,
    pub interval: Duration,
}

impl EndedLeaks {
    /// Call it before `level` is recorded. Returns whether `held` should start anew from there.
    pub(super) fn record(
        &mut self,
        held: &Series,
        level: Bytes,
        now: Uptime,
        node: NodeState,
    ) -> bool {
        if level >= held.latest() {
            return false;
        }
        if self.count > 0 && now.since(self.at) <= RELEASE_TAKES {
            self.size += held.latest() - level;
            return true;
        }
        let is_large = |fall: Bytes| fall >= node.total * LARGE_FALL && node.total > Bytes::ZERO;
        // Most falls are tiny, and this spares them the search.
        if self.count >= MOST_LEAKS
            || !is_large((held.latest() - level) * RELEASE_TAKES.as_secs_f64())
        {
            return false;
        }
        let fall = held.recent_peak(0..RELEASE_TAKES.as_secs() as usize) - level;
        let was_rising = |window: &Window| {
            let rise = held.rise(*window);
            (window.length() >= SLOW_GROWTH || fall >= node.total * HUGE_FALL)
                && rise.is_going
                && rise.grown >= fall * 0.5
                && !held.has_stopped(*window, &rise)
        };
        if !is_large(fall) {
            return false;
        }
        let growth = Window::resolved(node.interval).filter(was_rising).last();
        let has_ended = node.was_full || growth.is_some();
        if has_ended {
            let level_before = growth.map(|it| held.earlier_peak(it)).unwrap_or_default();
            *self = Self { count: self.count + 1, at: now, size: fall, level_before };
        }
        has_ended
    }
}
