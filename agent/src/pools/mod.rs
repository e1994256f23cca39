//! Pools: finite resources that workloads share, who consumes them, and when they run out.
//! Everything here is a pure function of the history.

mod all;
mod filled;
mod forecast;
mod grower;
mod limits;
mod memory;
mod peaks;
mod pids;
mod pool;
mod precedents;
mod recent_growth;
mod swap;

pub use all::{LONG_WINDOW, LONG_WINDOW_PERIOD, Level, Levels, Pools};
pub use filled::{FULL, Filled, peaks_that_fill};
pub use forecast::{Forecast, Outcome};
pub use grower::{Grower, NEARLY_GONE, Nature, SLOW};
pub use pool::{Pool, Scope};
pub use recent_growth::{RecentGrowth, recent_growth};
