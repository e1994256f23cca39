//! Detectors turn the pools and the history into findings. Each is a pure function in a file of
//! its own: it does no IO, reads no clock, keeps no state and writes no sentence.

mod all;
mod blame;
mod cpu;
mod disk;
mod exhaustion;
mod finding;
mod limit;
mod stuck;
mod thrash;
mod threat;
mod trend;
mod undersized;
mod victims;

pub use all::detect;
pub use blame::{Blame, LISTED, Share, Suspect};
pub use finding::{DiskCause, Facts, Finding, Growth, Hold, Severity, Trend, WaitCause};
pub use threat::STALL_IS_NEAR;
pub use trend::WIDE_RANGE;
pub use victims::{Harm, Victim};
