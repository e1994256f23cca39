//! Feeds a stored history of memory use to the same engine that the live agent runs, and sets the
//! warnings against the stalls that followed.

mod chart;
mod incidents;
mod node;
mod parallel;
mod report;
mod spans;
mod stalls;

pub use incidents::{Incident, Outcome};
pub use parallel::{Settings, run};
pub use report::{Report, Score};
pub use stalls::{Sign, Stall};
