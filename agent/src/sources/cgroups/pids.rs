//! Threads per cgroup.

use rustc_hash::FxHashMap;

use super::{hierarchy::Hierarchy, tree::Tree};
use crate::{sample::TaskCount, units::Threads};

pub fn count(tree: &mut Tree, hierarchy: &Hierarchy) {
    let mut totals = FxHashMap::<_, u64>::default();
    for id in tree.order.clone().into_iter().rev() {
        let node = tree.node(id);
        let beneath: u64 = node.children.iter().filter_map(|child| totals.get(child)).sum();
        // Only the controller counts zombies, which hold a PID each.
        let (current, most) = hierarchy.pids(&node.folder);
        let total = current.or_else(|| Some(beneath + hierarchy.listed_threads(&node.folder)?));
        totals.insert(id, total.unwrap_or(beneath));
        node.cgroup.tasks = total.map(Threads).map(|total| TaskCount {
            own: total - Threads(beneath),
            room: most.map(|most| Threads(most) - total),
        });
    }
}
