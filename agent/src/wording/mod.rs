//! Every sentence that people read about a warning or the ledger. Each is made from facts at the
//! time that it is shown, so none can go stale.

mod advice;
pub mod backtest;
mod commands;
mod headline;
pub mod kubernetes;
mod phrases;
mod printable;
mod summary;

pub use advice::advice;
pub use headline::{headline, time_left};
pub use phrases::{counted, percent, stalled, stuck};
pub use printable::{Text, printable, printable_json};
pub use summary::summary;
