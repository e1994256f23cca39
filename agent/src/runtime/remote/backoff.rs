//! Pauses between attempts that double, with jitter so that a fleet does not retry as one.

use std::time::Duration;

/// The pause after the first failure. A guess.
const FIRST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Counts a failure, and returns the pause before the next attempt.
    pub fn fail(&mut self, longest: Duration) -> Duration {
        let pause = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(longest);
        self.failures = self.failures.saturating_add(1);
        pause.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let mut backoff = Backoff::default();
        for seconds in [1, 2, 4, 8].into_iter().chain([10; 100]) {
            let most = Duration::from_secs(seconds);
            assert!((most / 2..=most).contains(&backoff.fail(Duration::from_secs(10))));
        }
    }
}
