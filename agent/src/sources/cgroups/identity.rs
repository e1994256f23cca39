//! Decides which workload each cgroup belongs to, and what role it has.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    path::{Location, locate},
    tree::Tree,
};
use crate::{
    sample::{CgroupId, CgroupInfo, Role, Workload, unit::KATA_OVERHEAD},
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
    let mut subtrees = FxHashMap::<_, Subtree>::default();
    let kata_pods = kata_pods(tree);
    for id in tree.order.clone().into_iter().rev() {
        let node = &tree.nodes[&id];
        let info = &node.cgroup.info;
        let location = locate(kata_pods.get(&id).unwrap_or(&node.path));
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

/// For each cgroup in which Kata runs a pod's virtual machine, the path of that pod. They lie
/// outside the pods, and are tied to theirs by the id of its sandbox.
fn kata_pods(tree: &Tree) -> FxHashMap<CgroupId, String> {
    let overheads = tree.iter().filter_map(|node| {
        let sandbox = node.path.strip_prefix(KATA_OVERHEAD)?.split('/').next()?;
        Some((node.cgroup.info.id, sandbox.trim_start_matches("kata_")))
    });
    let mut overheads = overheads.peekable();
    if overheads.peek().is_none() {
        return FxHashMap::default();
    }
    let pods = tree.iter().filter_map(|node| match locate(&node.path) {
        Location::Pod { pod, container, .. } => Some((container?, pod)),
        Location::Plain { .. } => None,
    });
    let pods: FxHashMap<_, _> = pods.collect();
    overheads.filter_map(|(id, sandbox)| Some((id, (*pods.get(sandbox)?).to_owned()))).collect()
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
