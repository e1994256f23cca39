//! The rate limit on writes, and the pauses after one has failed.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    runtime::remote::Backoff,
    sources::kubernetes::{LONGEST_PAUSE, first_pause},
};

/// This many writes may come at once, and then one in each interval.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(10);

pub struct Pace {
    /// A token bucket, kept as the time at which it is full again.
    full_at: Instant,
    paused_until: Instant,
    backoff: Backoff,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { full_at: now, paused_until: now + first_pause(), backoff: Backoff::default() }
    }

    /// `None` if it is not yet time for `write`.
    pub fn attempt(
        &mut self,
        now: Instant,
        write: impl FnOnce() -> Result<()>,
    ) -> Option<Result<()>> {
        let full_at = self.full_at.max(now) + INTERVAL;
        if now < self.paused_until || full_at > now + INTERVAL * BURST {
            return None;
        }
        let began = Instant::now();
        let outcome = write();
        match outcome {
            // A failure takes no token, so that an outage does not use up what follows it.
            Err(_) => self.paused_until = now + began.elapsed() + self.backoff.fail(LONGEST_PAUSE),
            Ok(()) => (self.full_at, self.backoff) = (full_at, Backoff::default()),
        }
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_one_write_an_interval() {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        let writes = |second| {
            let now = start + Duration::from_secs(second);
            (0..100).filter_map(|_| pace.attempt(now, || Ok(()))).count()
        };
        assert_eq!([10, 15, 20, 50, 3600].map(writes), [10, 0, 1, 3, 10]);
    }

    #[test]
    fn an_outage_of_an_hour_gets_two_to_four_attempts_a_minute() {
        let (start, mut attempts) = (Instant::now(), 0);
        let mut pace = Pace::new(start);
        for second in 0..3600 {
            pace.attempt(start + Duration::from_secs(second), || {
                attempts += 1;
                anyhow::bail!("down")
            });
        }
        assert!((115..250).contains(&attempts), "{attempts}");
    }
}
