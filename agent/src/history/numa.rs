//! What is remembered of the sets of NUMA nodes that cgroups are bound to.

use super::series::Series;
use crate::sample::{Memory, Sample};

/// More sets than this get no history, which bounds its size. Few machines have as many nodes.
const MOST_SETS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct NumaHistory {
    /// Bit N stands for node N.
    pub nodes: u64,
    /// The sum of those nodes' memory, as of the last sample.
    pub memory: Memory,
    /// What is held on them, over time.
    pub held: Series,
}

impl NumaHistory {
    pub(super) fn record_all(all: &mut Vec<Self>, sample: &Sample) {
        let mut before = std::mem::take(all);
        if sample.numa.is_empty() {
            return;
        }
        for nodes in sample.cgroups.iter().filter_map(|cgroup| cgroup.numa_nodes) {
            if all.len() == MOST_SETS || all.iter().any(|known| known.nodes == nodes) {
                continue;
            }
            let is_in_set = |id: u8| nodes.unbounded_shr(id.into()) & 1 == 1;
            let members = sample.numa.iter().filter(|node| is_in_set(node.id));
            let Some(memory) = members.map(|node| node.memory).reduce(sum) else { continue };
            let level = memory.breakdown.held();
            let known = before.extract_if(.., |known| known.nodes == nodes).next();
            let mut held = known.map_or_else(|| Series::flat(sample.at, level), |known| known.held);
            held.record(sample.at, level);
            all.push(Self { nodes, memory, held });
        }
    }
}

fn sum(a: Memory, b: Memory) -> Memory {
    Memory {
        total: a.total + b.total,
        free: a.free + b.free,
        reserve: a.reserve.zip(b.reserve).map(|(a, b)| a + b),
        shrinkable: a.shrinkable + b.shrinkable,
        breakdown: a.breakdown.plus(b.breakdown),
        ..Memory::default()
    }
}
