//! Decides which workload each cgroup belongs to, and what role it has.

use std::sync::Arc;

use super::{
    path::{Location, locate},
    tree::Tree,
};
use crate::{
    sample::{CgroupInfo, Role, Workload},
    sources::names::Names,
};

#[derive(Clone, Copy, Default)]
struct Subtree {
    in_pod: bool,
    has_pods: bool,
    has_other_workloads: bool,
}

/// Returns whether the tree has any pod.
pub fn assign(tree: &mut Tree, names: &Names) -> bool {
    let mut subtrees = rustc_hash::FxHashMap::<_, Subtree>::default();
    for id in tree.order.clone().into_iter().rev() {
        let node = &tree.nodes[&id];
        let info = &node.cgroup.info;
        let location = locate(&node.path);
        let mut subtree =
            Subtree { in_pod: matches!(location, Location::Pod { .. }), ..Subtree::default() };
        let named = name(location, names);
        // A link can go before its cgroup does. What was known stays known.
        let knows = |workload: &Workload| (workload.pod.is_some(), workload.container.is_some());
        let keep = named == *info.workload || knows(&named) < knows(&info.workload);
        let workload = if keep { info.workload.clone() } else { Arc::new(named) };

        for child in &node.children {
            let below = subtrees[child];
            subtree.has_pods |= below.in_pod || below.has_pods;
            subtree.has_other_workloads |=
                below.has_other_workloads || tree.nodes[child].cgroup.info.workload != workload;
        }
        let role = match subtree {
            Subtree { in_pod: true, .. } if workload.container.is_none() => Role::Pod,
            Subtree { in_pod: true, .. } => Role::Plain,
            Subtree { has_pods: true, .. } => Role::PodGroup,
            Subtree { has_other_workloads: true, .. } => Role::Group,
            _ => Role::Plain,
        };
        let node = tree.node(id);

        let info = CgroupInfo { workload, role, ..*node.cgroup.info };
        if info != *node.cgroup.info {
            node.cgroup.info = Arc::new(info);
        }
        subtrees.insert(id, subtree);
    }
    subtrees[&tree.root].has_pods
}

fn name(location: Location, names: &Names) -> Workload {
    let (path, uid, container) = match location {
        Location::Plain { unit } => return Workload::at_path(unit),
        Location::Pod { pod, uid, container } => (pod, uid, container),
    };
    let Some(pod) = names.get(&uid) else { return Workload::at_path(path) };
    match container.and_then(|id| pod.container(id)) {
        Some(container) => Workload::container(&pod.namespace, &pod.pod, container),
        // A sandbox has no link, so it ends up here, with the pod.
        None => Workload {
            namespace: Some(pod.namespace.clone()),
            pod: Some(pod.pod.clone()),
            ..Workload::at_path(path)
        },
    }
}
