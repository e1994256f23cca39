//! Foreshock warns before a Linux node locks up. Data flows one way:
//!
//! ```text
//! sources -> Sample -> history -> pools -> detectors -> incidents -> Snapshot -> outputs, views
//!              `-> recording
//! ```

mod backtest;
pub mod cli;
pub mod detectors;
pub mod engine;
pub mod history;
pub mod incidents;
pub mod kinds;
pub mod outputs;
pub mod pools;
pub mod recording;
pub mod replay;
mod runtime;
pub mod sample;
pub mod snapshot;
pub mod sources;
pub mod views;
pub mod wording;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(9747),
        failure_persistence: None,
        ..Default::default()
    }
}
