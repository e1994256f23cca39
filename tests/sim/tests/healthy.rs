//! A few of the healthy node-days that `cargo run --release -p foreshock-sim` has by the thousand.

use foreshock::detectors::Severity;
use foreshock_sim::healthy;

#[test]
fn no_healthy_day_pages() {
    for seed in 0..6 {
        for (severity, summary) in healthy::days(seed, 2).into_iter().flatten() {
            assert!(severity < Severity::Critical, "seed {seed}: {summary}");
        }
    }
}
