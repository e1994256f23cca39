//! What `cargo xtask cluster` runs. Each drill boots one guest.

mod dashboard;
pub mod install;
pub mod paging;
mod pod;
