//! What `cargo xtask cluster` and `dist --boot` run. Each drill boots one guest.

mod agent;
pub mod backtest;
mod dashboard;
pub mod host;
pub mod install;
pub mod kubernetes;
pub mod paging;
