//! The times for which an alert was firing, and how they lie to a stall.

use std::time::Duration;

use crate::sample::units::WallTime;

/// An alert that ended this shortly before a stall still told of it, and signs of a stall this
/// close together are one stall. It is a choice: about the time for which somebody stays on it.
pub const SAME_TROUBLE: Duration = Duration::from_secs(3600);

/// node-mixin's `NodeMemoryHighUtilization` fires when more than this share of the memory has not
/// been available for this long.
pub const HIGH_USE: f64 = 0.9;
const HIGH_USE_FOR: Duration = Duration::from_secs(15 * 60);

pub fn between(earlier: WallTime, later: WallTime) -> Duration {
    Duration::from_secs(later.0.saturating_sub(earlier.0))
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: WallTime,
    /// `None` while it fires.
    pub until: Option<WallTime>,
}

impl Span {
    /// Whether it fired during this time of trouble, or shortly before.
    pub fn touches(&self, from: WallTime, until: WallTime) -> bool {
        self.from <= until && self.until.is_none_or(|end| between(end, from) <= SAME_TROUBLE)
    }
}

/// How long before a stall the first of the alerts began that told of it.
pub fn lead(spans: impl Iterator<Item = Span>, stall: WallTime) -> Option<Duration> {
    let ahead = spans.filter(|span| span.from < stall && span.touches(stall, stall));
    ahead.map(|span| between(span.from, stall)).max()
}

/// What `NodeMemoryHighUtilization` would have done.
#[derive(Default)]
pub struct MixinRule {
    pending_since: Option<WallTime>,
    pub firings: Vec<Span>,
}

impl MixinRule {
    /// `used` is the share of the memory that is not available, if the node has told it.
    pub fn evaluate(&mut self, now: WallTime, used: Option<f64>) {
        let firing = self.firings.last_mut().filter(|span| span.until.is_none());
        self.pending_since = (used > Some(HIGH_USE)).then(|| self.pending_since.unwrap_or(now));
        match (firing, self.pending_since) {
            (Some(firing), None) => firing.until = Some(now),
            (None, Some(since)) if between(since, now) >= HIGH_USE_FOR => {
                self.firings.push(Span { from: now, until: None })
            }
            _ => {}
        }
    }
}
