//! Makes samples of the memory use that a monitoring system has stored: a CSV file, or Prometheus.
//!
//! Both give one node's entries in the order of time. All that follows is shared, so the same
//! figures give the same samples from either.

pub mod csv;
mod entry;
mod lookahead;
mod machine;
pub mod prometheus;
mod samples;
mod steps;

pub use entry::{Millis, Past};
pub use machine::Health;
pub use steps::{Step, play};

#[cfg(test)]
mod tests;
