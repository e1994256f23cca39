//! The samples so far, as smoothed rates and as series from seconds to days. Its size is fixed
//! for each cgroup and disk.

mod cache;
mod cgroup;
mod disk;
mod disk_use;
mod ended;
mod lineage;
mod node;
mod numa;
mod rates;
mod restart;
mod rise;
mod series;
mod set_aside;
mod stalls;
mod window;

pub use cache::ColdCache;
pub use cgroup::{CgroupHistory, StartUp, Totals};
pub use disk::{DiskHistory, TrafficRates};
pub use disk_use::DiskUse;
pub use ended::{Ended, EndedWorkloads, LONGEST_JOB};
pub use lineage::Lineage;
pub use node::History;
pub use numa::NumaHistory;
pub use rates::{Horizon, Rate};
pub use restart::EndedLeaks;
pub use rise::Rise;
pub use series::Series;
pub use set_aside::{Purpose, SetAsideHistory};
pub use stalls::{NOTABLE_PAGING, NOTABLE_STALL, Stalls, stalled};
pub use window::{STEPS, Tier, Window};
