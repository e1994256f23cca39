//! Foreshock warns before a Linux node locks up. Data flows one way:
//!
//! ```text
//! sources -> Sample -> history -> detectors -> incidents -> Snapshot -> outputs
//!              `-> recording
//! ```

mod cbor;
pub mod commands;
pub mod detectors;
mod doctor;
pub mod engine;
pub mod history;
pub mod incidents;
pub mod ledger;
pub mod outputs;
mod privileges;
pub mod recording;
mod remote;
#[expect(unsafe_code, reason = "tunes the C library")]
mod resident;
pub mod sample;
mod sampler;
pub mod snapshot;
pub mod sources;
mod threads;
pub mod units;
pub mod views;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(9747),
        failure_persistence: None,
        ..Default::default()
    }
}
