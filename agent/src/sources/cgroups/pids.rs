//! Threads per cgroup.

use rustc_hash::FxHashMap;

use super::{hierarchy::Hierarchy, tree::Tree};
use crate::sample::{Role, TaskCount, units::Threads};

/// Returns the lowest `pids.max` of a group of pods.
pub fn count(tree: &mut Tree, hierarchy: &Hierarchy) -> Option<Threads> {
    let (mut totals, mut shared_limits) = (FxHashMap::<_, u64>::default(), Vec::new());
    for id in tree.order.clone().into_iter().rev() {
        let node = tree.node(id);
        let beneath: u64 = node.children.iter().filter_map(|child| totals.get(child)).sum();
        // Only the controller counts zombies, which hold a PID each.
        let (current, most) = hierarchy.pids(&node.folder);
        shared_limits.extend(most.filter(|_| node.cgroup.info.role == Role::PodGroup));
        let total = current.or_else(|| Some(beneath + hierarchy.listed_threads(&node.folder)?));
        totals.insert(id, total.unwrap_or(beneath));
        node.cgroup.tasks = total.map(Threads).map(|total| TaskCount {
            own: total - Threads(beneath),
            room: most.map(|most| Threads(most) - total),
        });
    }
    shared_limits.into_iter().min().map(Threads)
}
