//! OOM kills per cgroup. They are rare, so the cgroups' counts are read again only
//! when the node's count has risen.

use rustc_hash::FxHashMap;

use super::{hierarchy::Hierarchy, tree::Tree};
use crate::sample::Counter;

/// Reads the counts of new cgroups, or with `all` of every one.
pub fn count(tree: &mut Tree, hierarchy: &Hierarchy, all: bool) {
    let mut gains = FxHashMap::default();
    for id in tree.order.clone().into_iter().rev() {
        let node = tree.node(id);
        let before = node.oom_kills;
        if before.is_some() && !all {
            continue;
        }
        let Some(now) = hierarchy.oom_kills(&node.folder).filter(|_| !node.gone) else {
            node.oom_kills = before.or(Some(0));
            continue;
        };
        node.oom_kills = Some(now);
        let gain = now.saturating_sub(before.unwrap_or(if node.inherited { now } else { 0 }));
        gains.insert(id, gain);
        // On v2, a kill in a container that is already gone is left to its pod.
        let children =
            node.children.iter().filter(|_| !hierarchy.is_v1).filter_map(|child| gains.get(child));
        node.cgroup.counters.add(Counter::OomKills, gain.saturating_sub(children.sum()));
    }
}
