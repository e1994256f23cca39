//! What `/proc/zoneinfo` adds to meminfo: the kernel's reserve, and free pages on per-CPU lists.

use super::file::{fields, pages, values_of};
use crate::sample::units::Bytes;

/// Each zone, with the NUMA node that it is on.
#[derive(Default)]
pub struct Zones(Vec<(Option<u8>, ZoneTotals)>);

#[derive(Clone, Copy, Default)]
pub struct ZoneTotals {
    /// The free memory that user space does not get.
    pub reserve: Option<Bytes>,
    /// MemFree leaves these out.
    pub per_cpu_free: Bytes,
}

impl Zones {
    pub fn parse(zoneinfo: &str) -> Self {
        let zones = zoneinfo.split("Node ").map(|zone| {
            let node = zone.split(',').next().and_then(|id| id.parse().ok());
            // The per-CPU lists have a `high` of their own.
            let (head, lists) = zone.split_once("pagesets").unwrap_or((zone, ""));
            let counts = fields(lists).filter(|(key, _)| *key == "count");
            let per_cpu_free = counts.map(|(_, count)| pages(count)).sum();
            (node, ZoneTotals { reserve: reserve(head), per_cpu_free })
        });
        Self(zones.collect())
    }

    pub fn of_machine(&self) -> ZoneTotals {
        self.sum(|_| true)
    }

    pub fn of_node(&self, id: u8) -> ZoneTotals {
        self.sum(|node| node == Some(id))
    }

    fn sum(&self, is_wanted: impl Fn(Option<u8>) -> bool) -> ZoneTotals {
        let zones = || self.0.iter().filter(|(node, _)| is_wanted(*node)).map(|(_, zone)| zone);
        ZoneTotals {
            reserve: zones().filter_map(|zone| zone.reserve).reduce(|a, b| a + b),
            per_cpu_free: zones().map(|zone| zone.per_cpu_free).sum(),
        }
    }
}

/// As the kernel sums `totalreserve_pages`: the zone's high watermark, and what it protects from
/// allocations that could have used a higher zone.
fn reserve(zone: &str) -> Option<Bytes> {
    let [high, boost, managed] = values_of(zone, ["high", "boost", "managed"]);
    let protection = zone
        .split_once("protection: (")
        .and_then(|(_, rest)| rest.split(')').next())
        .and_then(|list| list.split(", ").filter_map(|count| count.parse().ok()).max());
    let kept = high?.saturating_sub(boost.unwrap_or(0)).saturating_add(protection.unwrap_or(0));
    Some(pages(kept.min(managed.unwrap_or(u64::MAX))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_is_watermarks_and_protection_within_each_zone() {
        let zones = Zones::parse(
            "Node 0, zone DMA\n pages free 30\n high 7\n managed 40\n \
            protection: (0, 300, 500)\n pagesets\n high: 99\n\
            Node 1, zone Normal\n boost 20\n high 120\n managed 9000\n \
            protection: (0, 0, 0)\n pagesets\n high: 99\n",
        );
        assert_eq!(zones.of_machine().reserve, Some(pages(40 + 100)));
        assert_eq!(zones.of_node(1).reserve, Some(pages(100)));
    }
}
