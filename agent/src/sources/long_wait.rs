//! A thread that has been in D state for seconds, as the probes and procfs both report it.

use std::time::Duration;

use crate::sample::CgroupId;

/// A single wait in D state of less than this is ordinary, even on a slow disk. A guess.
pub const LONG_WAIT: Duration = Duration::from_secs(5);

pub struct LongWait {
    pub tid: u32,
    pub cgroup: CgroupId,
    pub age: Duration,
}
