//! What a stored history of memory use cannot show.

use super::phrases::counted;
use crate::sample::units::Bytes;

/// What sets one history apart from another.
pub struct Coverage<'a> {
    /// The workloads' figures may include page cache.
    pub may_count_cache: bool,
    /// The user gave the capacity, so nothing was read of the node itself.
    pub has_fixed_capacity: bool,
    /// The most that any node held, if that is so little of its memory that a unit may be missing.
    pub tiny_peak: Option<Bytes>,
    pub nodes_without_capacity: &'a [String],
}

pub fn limits(coverage: &Coverage) -> Vec<String> {
    let mut limits = vec![
        "Growth that fills a node within a few samples. The agent samples every second.",
        "Thrashing, swap, shared limits, disks, process IDs and stuck threads. Only the forecast of \
         the node's memory ran, and a real node can stall before its memory is gone.",
        "What people did. A warning with no stall may be a leak that somebody stopped, and a node \
         can go NotReady or silent for reasons other than memory.",
    ];
    limits.extend(coverage.may_count_cache.then_some(
        "Whether a figure includes page cache. All of it counts as memory that cannot be reclaimed.",
    ));
    limits.extend(coverage.has_fixed_capacity.then_some(
        "The node's own use, and its reboots. --memory stands for the whole of each node, in \
             node-mixin's rule too.",
    ));
    let left_out = coverage.nodes_without_capacity.first().map(|first| {
        let nodes = counted(coverage.nodes_without_capacity.len(), "node");
        format!("{nodes}, such as {first}, for which no series tells the capacity. Give --memory.")
    });
    let unit = coverage.tiny_peak.map(|peak| {
        format!("Anything, if its sizes are not in bytes: no node ever held more than {peak}. Give the figures a unit, such as MiB.")
    });
    limits.into_iter().map(str::to_owned).chain(left_out).chain(unit).collect()
}
