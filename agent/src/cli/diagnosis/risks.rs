//! What makes a node freeze where another would only kill one workload.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{check::Risk, observations::Observations};
use crate::{
    history::{CgroupHistory, History},
    sample::{Role, Source, units::Bytes},
    wording::counted,
};

const NAMED: usize = 5;

pub(super) fn find(seen: &Observations) -> Option<Vec<Risk>> {
    let history = &seen.history;
    let total = history
        .memory
        .filter(|_| seen.is_up(Source::Cgroups) && seen.is_up(Source::CgroupStats))?
        .total;
    let reserve = match pods_top(history) {
        Some(pods) => reserve_beside_pods(history, pods, total),
        None => reserve_for_services(seen),
    };
    Some(unlimited(history, total).into_iter().chain(reserve).collect())
}

fn unlimited(history: &History, total: Bytes) -> Option<Risk> {
    let mut held_by = BTreeMap::<_, Bytes>::new();
    for (index, cgroup) in history.cgroups.iter().enumerate().skip(1) {
        // A limit that pods share protects the daemons, but not the neighbours.
        let is_limited = history.private_limit(index).is_some_and(|limit| limit < total);
        // Until a container has a name, it counts with its pod. A sandbox holds next to nothing.
        let is_workload = match cgroup.last.info.role {
            Role::Plain => cgroup.own.held() > Bytes::ZERO,
            Role::Pod => cgroup.workload().pod.is_none() && cgroup.own.held() >= Bytes::mib(1),
            Role::Group | Role::PodGroup => false,
        };
        // Nobody should have the kernel kill the kubelet.
        if is_workload && !is_limited && cgroup.daemon().is_none() {
            *held_by.entry(cgroup.workload()).or_default() += cgroup.own.held();
        }
    }
    let mut largest: Vec<_> = held_by.into_iter().collect();
    largest.sort_by_key(|(_, held)| Reverse(*held));
    let named: Vec<_> =
        largest.iter().take(NAMED).map(|(name, held)| format!("{name} ({held})")).collect();
    (!largest.is_empty()).then(|| Risk {
        name: "no_memory_limit",
        cause: format!(
            "{} without a memory limit can take the whole node. The largest: {}.",
            counted(largest.len(), "workload"),
            named.join(", ")
        ),
        fix: match pods_top(history) {
            Some(_) => "set resources.limits.memory, or a default with a LimitRange; for a service, MemoryMax=",
            None => "set MemoryMax= on a service, or --memory on a container",
        }
        .to_owned(),
    })
}

/// The group that holds the pods: the outermost that is named for them.
fn pods_top(history: &History) -> Option<usize> {
    let groups = || {
        (1..history.cgroups.len())
            .filter(|&index| history.cgroups[index].last.info.role == Role::PodGroup)
    };
    let is_named = |index: &usize| history.cgroups[*index].workload().cgroup.contains("kubepods");
    groups().find(is_named).or_else(|| groups().next())
}

/// What it holds, and the cache that it runs from.
fn working_set(cgroup: &CgroupHistory) -> Bytes {
    cgroup.subtree.memory.pinned() + cgroup.subtree.memory.mapped
}

/// Half as much again, in round mebibytes.
fn with_margin(used: Bytes) -> u64 {
    ((used * 1.5).0 >> 20).max(1).next_multiple_of(64)
}

fn reserve_beside_pods(history: &History, pods: usize, total: Bytes) -> Option<Risk> {
    let limit = history.ancestors(pods).filter_map(|(_, cgroup)| cgroup.last.limit).min();
    let held_back = total - limit.unwrap_or(total);
    let used = working_set(&history.cgroups[0]) - working_set(&history.cgroups[pods]);
    let kept =
        if held_back < Bytes::mib(1) { "Nothing".to_owned() } else { format!("Only {held_back}") };
    (held_back < used).then(|| Risk {
        name: "nothing_reserved",
        cause: format!(
            "{kept} is held back from the pods, and the system outside them uses {used}. So pods can \
             evict the kubelet's own code before they meet a limit."
        ),
        fix: format!(
            "let the kubelet's systemReserved and kubeReserved memory add up to about {}Mi",
            with_margin(used)
        ),
    })
}

fn reserve_for_services(seen: &Observations) -> Option<Risk> {
    let services =
        seen.history.cgroups.iter().find(|cgroup| cgroup.workload().cgroup == "/system.slice")?;
    let code = services.subtree.memory.mapped;
    (seen.protected.unwrap_or_default() < code).then(|| Risk {
        name: "nothing_reserved",
        cause: format!(
            "The system's services run from {code} of mapped files, which nothing keeps from being \
             evicted. That is how sshd stops answering."
        ),
        fix: format!(
            "{}systemctl set-property system.slice MemoryMin={}M",
            if seen.protected.is_none() { "boot with cgroup v2, then " } else { "" },
            with_margin(working_set(services))
        ),
    })
}
