//! Pools: finite resources that workloads share, who consumes them, and when they run out.
//! Everything here is a pure function of the history.

mod all;
mod forecast;
mod memory;
mod pids;
mod pool;
mod recent_growth;
mod swap;

pub use all::{Level, Levels, Pools};
pub use forecast::{Forecast, Grower, NEARLY_GONE, Outcome};
pub use pool::{Pool, Scope};
pub use recent_growth::{RecentGrowth, recent_growth};
