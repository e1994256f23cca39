//! The safe next step.

use super::{
    commands,
    phrases::{sole_suspect, subject},
};
use crate::{
    detectors::{DiskCause, Facts, Finding, Severity, Trend, WaitCause},
    history::Purpose,
    incidents::{CulpritState, Incident},
    kinds::Family,
    pools::Scope,
    sample::{Unit, Workload},
};

/// The daemons that have to act before a pod or a container ends.
const RUNS_PODS: [&str; 8] =
    ["kubelet", "k3s", "k3s-server", "k3s-agent", "rke2", "containerd", "crio", "dockerd"];

pub fn advice(incident: &Incident) -> String {
    let Some(finding) = &incident.finding else { return after_the_cause(incident) };
    let step = next_step(incident, finding);
    match &incident.present.suspected_daemon {
        Some(daemon) if incident.culprit.is_none() && incident.severity > Severity::Info => {
            format!("{step} Leave out {daemon}: the node needs it, so neither stop nor cap it.")
        }
        _ => step,
    }
}

fn next_step(incident: &Incident, finding: &Finding) -> String {
    let is_root = blames_root(incident);
    let who = subject(incident).filter(|_| !is_root).unwrap_or("the source of the load".to_owned());
    let daemon = incident.present.culprit.as_ref().and_then(|state| state.daemon.as_deref());
    match (&finding.facts, daemon) {
        (Facts::Trend(trend), _) if incident.severity == Severity::Info => wait(incident, trend).to_owned(),
        (Facts::Undersized { scope, .. }, _) if incident.culprit.is_none() => make_room(scope).to_owned(),
        (Facts::Undersized { .. }, _) => to_free(incident, finding),
        (Facts::Trend(Trend { set_aside: Some(purpose), .. }), _)
        | (Facts::Thrash { set_aside: Some(purpose), .. }, _) => match purpose {
            Purpose::HugePages => "If the pool is not meant to be this large, lower vm.nr_hugepages. If it is, move workloads off the node.",
            Purpose::Hypervisor => "Raise this guest's minimum memory on its host, or move workloads off the node.",
            Purpose::Driver => "No cgroup's limit covers this memory. Stop the job that uses the device, or move workloads off the node.",
        }
        .to_owned(),
        (Facts::Thrash { spare: Some(_), .. }, _) if incident.culprit.is_none() => {
            "Reclaim is evicting memory that is in use, and leaves the rest. Give any workload that streams files a memory limit, then check vm.swappiness, and what memory.min and memory.low protect.".to_owned()
        }
        (Facts::Trend(_) | Facts::Exhausted { .. } | Facts::Thrash { .. } | Facts::SlowDisk { cause: DiskCause::Swapping, .. }, _) => to_free(incident, finding),
        (Facts::LimitThrash { .. }, _) => raise_limits(&who, 1),
        (Facts::SlowDisk { cause: DiskCause::LimitThrash(thrashers), .. }, _) => {
            raise_limits(&super::phrases::listed(thrashers), thrashers.len())
        }
        (Facts::SlowDisk { cause: DiskCause::Device, .. }, _) => {
            "Check the disk's health, and its burst credits or IOPS cap.".to_owned()
        }
        (Facts::SlowDisk { .. }, Some(daemon)) => format!(
            "The node needs {daemon}, so do not stop or throttle it. Give its data a disk of its own, or raise the disk's IOPS."
        ),
        (Facts::SlowDisk { cause: DiskCause::Backlog { .. }, .. }, None) => format!(
            "Stop or slow {who}, then lower vm.dirty_bytes or move its writes to a disk of their own."
        ),
        (Facts::SlowDisk { cause: DiskCause::Requests, .. }, None) => format!(
            "Stop or throttle {who} (io.max), move it to a disk of its own, or raise the disk's IOPS."
        ),
        (Facts::Stuck { cause, .. }, _) => match cause {
            WaitCause::Server => "Bring the mount's server or FUSE daemon back. Killing or moving the victims does not mend the mount.",
            WaitCause::FrozenFilesystem => "A filesystem is probably frozen: finish or cancel its snapshot, or thaw it with fsfreeze --unfreeze.",
            WaitCause::Unknown => "Find the volume that the victims share, and bring its server or device back. They cannot be killed until it answers.",
        }
        .to_owned(),
        (Facts::Starved { .. }, Some(daemon)) => format!(
            "The node needs {daemon}, so do not stop or limit it. Find what keeps it busy, or reserve more CPU for the daemons."
        ),
        (Facts::Starved { .. }, None) => format!(
            "Stop {who} or give it a CPU limit, then reserve CPU for the daemons (kubeReserved, or CPUWeight= under systemd)."
        ),
        (Facts::Steal { .. }, _) => {
            "Check the instance's CPU credits and its host, and move workloads off it.".to_owned()
        }
    }
}

/// Nobody can stop or limit the root cgroup.
fn blames_root(incident: &Incident) -> bool {
    sole_suspect(incident).is_some_and(|suspect| suspect.workload.is_root())
}

/// For growth that is only `info`.
fn wait(incident: &Incident, trend: &Trend) -> &'static str {
    let is_starting = incident.present.culprit.as_ref().is_some_and(|state| state.is_starting);
    match trend.time_to_stall.or(trend.peak.map(|(_, time)| time)) {
        None if trend.is_only_throttled => {
            "No action yet. memory.high never kills, so a leak would crawl on; memory.max would end it."
        }
        None if incident.kind.family() == Family::Memory => {
            "The node is safe. If the growth is a leak, expect an OOM kill at the limit."
        }
        None => "The node is safe. If the growth is a leak, expect it to fail at its limit.",
        Some(_) if is_starting => "No action yet: it is still starting up, and may level off.",
        Some(_) => "No action yet. If it goes on, an alert follows before the stall.",
    }
}

/// For workloads that together need more memory than their pool has.
fn make_room(scope: &Scope) -> &'static str {
    match scope {
        Scope::Node => {
            "Move workloads off the node, or give it more memory: together they need more than they can have."
        }
        Scope::Limit(_) => {
            "Raise that limit if the node can spare the memory, or move some of the workloads under it elsewhere."
        }
        Scope::Numa(_) => {
            "Let the workloads use more NUMA nodes (cpuset.mems), or move some of them elsewhere."
        }
    }
}

fn raise_limits(who: &str, count: usize) -> String {
    let (limits, sets) = if count == 1 {
        ("limit", "its working set does")
    } else {
        ("limits", "their working sets do")
    };
    format!("Raise the memory {limits} of {who}: {sets} not fit. A restart helps only for a while.")
}

/// For a pool that is running out, or has.
fn to_free(incident: &Incident, finding: &Finding) -> String {
    let is_memory = incident.kind.family() == Family::Memory;
    let Some(culprit) = incident.culprit.as_ref().map(|culprit| &*culprit.workload) else {
        let is_root = blames_root(incident);
        return match (is_memory, is_root, incident.blame.shares.is_empty()) {
            (true, true, _) if incident.present.is_blind_to_workloads => "Find the process that grows (ps -eo rss,pid,comm --sort=-rss), and restart it. If none does, look at tmpfs and /proc/slabinfo. foreshock doctor says why the agent sees no workloads.",
            (true, true, _) => "No cgroup owns this memory, so no limit will stop it. Move workloads off the node, then look at /proc/slabinfo, at drivers (a GPU's, ZFS, a balloon) and at the processes in the root cgroup.",
            (true, _, true) => match &finding.facts {
                Facts::Trend(Trend { scope, .. }) | Facts::Thrash { scope, .. } => make_room(scope),
                _ => make_room(&Scope::Node),
            },
            (true, ..) => "Restart or move the contributors, largest first, then give them memory limits that fit together.",
            (false, true, _) | (false, _, true) => "Find the processes with the most threads (ps -eo nlwp,pid,comm --sort=-nlwp), and restart them or raise kernel.pid_max.",
            (false, ..) => "Restart the contributors, largest first, then limit their threads (the kubelet's podPidsLimit, or TasksMax= under systemd).",
        }
        .to_owned();
    };
    let Some(state) = &incident.present.culprit else {
        return format!(
            "{culprit} has ended, so this should pass. If it does not, move workloads off the node."
        );
    };
    if let Some(daemon) = &state.daemon {
        return restart_daemon(daemon);
    }
    let relief = match is_memory {
        true => free_memory(culprit, state, finding),
        false => commands::stop(culprit),
    };
    format!("{relief}, then {}.", prevention(incident, culprit, state))
}

fn restart_daemon(daemon: &str) -> String {
    let step = match daemon {
        "etcd" => "Check that the other etcd members are healthy, so that the cluster keeps its quorum, then restart this one and keep its data".to_owned(),
        _ if RUNS_PODS.contains(&daemon) => format!("Drain the node, then restart {daemon}"),
        _ => format!("{daemon} is PID 1. Drain the node, then reboot it, or under systemd try systemctl daemon-reexec"),
    };
    format!("{step}. Do not cap it: the node depends on it, and would fail with it at the limit.")
}

fn free_memory(culprit: &Workload, state: &CulpritState, finding: &Finding) -> String {
    let is_pod = culprit.unit() == Unit::Pod;
    // Shared memory that a process has mapped, such as a database's buffers, usually ends with it.
    let is_in_files = state.memory.is_some_and(|it| it.shmem - it.shmem_mapped > it.held() * 0.5);
    let stalled = finding.victims.iter().filter_map(|victim| victim.daemon.as_deref());
    let needs_a_daemon = is_pod || matches!(culprit.unit(), Unit::Docker(_));
    let stalled = stalled.into_iter().find(|daemon| needs_a_daemon && RUNS_PODS.contains(daemon));
    match (is_in_files, stalled) {
        (true, Some(daemon)) => format!(
            "{daemon} is stalled, so log in to the node and delete the files that {culprit} keeps in tmpfs (a restart does not free them)"
        ),
        (true, None) => format!(
            "Delete the files that {culprit} keeps in tmpfs, or its System V segments (a restart does not free them)"
        ),
        (false, Some(daemon)) => {
            let pid = state.largest_pid.map(|pid| format!(" (its largest is PID {pid})"));
            format!(
                "{daemon} is stalled, so asking it to stop the {} will hang. Kill the processes of {culprit} on the node{}, or reset the node if you cannot log in",
                if is_pod { "pod" } else { "container" },
                pid.unwrap_or_default()
            )
        }
        (false, None) => format!("{} to get the memory back", commands::stop(culprit)),
    }
}

/// What keeps the culprit from taking the pool again.
fn prevention(incident: &Incident, culprit: &Workload, state: &CulpritState) -> String {
    match state.limit {
        _ if incident.kind.family() == Family::Pids => {
            "limit its threads (the kubelet's podPidsLimit, or TasksMax= under systemd)".to_owned()
        }
        Some(limit)
            if state.memory.is_some_and(|memory| memory.swapped.0 > 0 && memory.held() > limit) =>
        {
            "limit its swap as well (memory.swap.max), since its memory limit does not cover that"
                .to_owned()
        }
        Some(limit) => format!("lower its memory limit: {limit} is more than can be spared"),
        None if culprit.unit() == Unit::Other => commands::memory_limit(culprit).to_owned(),
        None => format!(
            "{}, so that the kernel stops it and not the node",
            commands::memory_limit(culprit)
        ),
    }
}

fn after_the_cause(incident: &Incident) -> String {
    let is_about_a_pool = matches!(incident.kind.family(), Family::Memory | Family::Pids);
    let culprit = incident.culprit.as_ref().zip(incident.present.culprit.as_ref());
    let needs_a_limit = is_about_a_pool && incident.severity > Severity::Info;
    let culprit = culprit.filter(|(_, state)| needs_a_limit && state.daemon.is_none());
    let prevention = culprit.map(|(culprit, state)| {
        let step = prevention(incident, &culprit.workload, state);
        format!(" To keep {} from doing it again, {step}.", culprit.workload)
    });
    format!(
        "The warning clears by itself if the trouble does not return.{}",
        prevention.unwrap_or_default()
    )
}
