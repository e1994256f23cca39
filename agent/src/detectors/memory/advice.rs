//! The safe next step when memory runs out.

use crate::{detectors::blame::Blame, history::History};

/// `culprit` is the culprit's part that grew most.
pub fn to_free_memory(history: &History, blame: &Blame, culprit: Option<usize>) -> String {
    let Some(index) = culprit else {
        return match &blame.contributors[..] {
            [first, ..] if first.workload.is_root() && first.share > 0.5 => {
                "No cgroup owns this memory. Move workloads off the node, then look at /proc/slabinfo \
                 and at the processes in the root cgroup."
            }
            [] => "Move workloads off the node: together they need more memory than it has.",
            _ => "Restart or move the contributors, largest first, then give them memory limits that fit the node together.",
        }
        .to_owned();
    };
    let part = &history.cgroups[index];
    let (name, own) = (part.workload(), part.own);
    let relief = if own.shmem > own.held() * 0.5 {
        format!("Delete the files that {name} keeps in tmpfs (a restart does not free them)")
    } else if name.pod.is_some() {
        format!("Delete or restart {name} to get the memory back")
    } else {
        format!("Restart {name} to get the memory back")
    };
    let limits = history.lineage(index).filter(|(_, part)| part.has_private_limit());
    let cure = match limits.filter_map(|(_, part)| part.cgroup.limit).min() {
        Some(limit) => format!("lower its memory limit: {limit} is more than can be spared"),
        None if name.pod.is_some() => "set resources.limits.memory, so that the kernel stops it and not the node".to_owned(),
        None => "give it a memory limit (MemoryMax= under systemd), so that the kernel stops it and not the node".to_owned(),
    };
    format!("{relief}, then {cure}.")
}
