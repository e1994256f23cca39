//! The safe next step.

use super::phrases::{sole_suspect, subject};
use crate::{
    detectors::{DiskCause, Facts, Severity, WaitCause},
    incidents::{CulpritState, Incident},
    kinds::Family,
    sample::Workload,
};

pub fn advice(incident: &Incident) -> String {
    let Some(finding) = &incident.finding else { return after_the_cause(incident) };
    let who = || subject(incident).unwrap_or("the source of the load".to_owned());
    let is_starting = incident.present.culprit.as_ref().is_some_and(|it| it.is_starting);
    match &finding.facts {
        Facts::Trend(trend) if finding.severity == Severity::Info => match trend.time_to_stall {
            None if incident.kind.family() == Family::Memory => {
                "The node is safe. If the growth is a leak, expect an OOM kill at the limit."
            }
            None => "The node is safe. If the growth is a leak, expect it to fail at its limit.",
            Some(_) if is_starting => "No action yet: it is still starting up, and may level off.",
            Some(_) => "No action yet. If it goes on, this becomes a warning in good time.",
        }
        .to_owned(),
        Facts::Trend(_) | Facts::Exhausted { .. } | Facts::Thrash { .. } => to_free(incident),
        Facts::LimitThrash { .. } | Facts::SlowDisk { cause: DiskCause::LimitThrash, .. } => format!(
            "Raise the memory limit of {}: its working set does not fit. A restart helps only for a while.",
            who()
        ),
        Facts::SlowDisk { cause: DiskCause::Backlog { .. }, .. } => format!(
            "Stop or slow {}, then lower vm.dirty_bytes or move its writes to a disk of their own.",
            who()
        ),
        Facts::SlowDisk { cause: DiskCause::Requests, .. } => format!(
            "Stop or throttle {} (io.max), move it to a disk of its own, or raise the disk's IOPS.",
            who()
        ),
        Facts::SlowDisk { cause: DiskCause::Device, .. } => {
            "Check the disk's health, and its burst credits or IOPS cap.".to_owned()
        }
        Facts::Stuck { cause, .. } => match cause {
            WaitCause::Server => "Bring the mount's server or FUSE daemon back. Killing or moving the victims does not mend the mount.",
            WaitCause::FrozenFilesystem => "A filesystem is probably frozen: finish or cancel its snapshot, or thaw it with fsfreeze --unfreeze.",
            WaitCause::Unknown => "Find the volume that the victims share, and bring its server or device back. They cannot be killed until it answers.",
        }
        .to_owned(),
        Facts::Starved { .. } => format!(
            "Stop {} or give it a CPU limit, then reserve CPU for the daemons (kubeReserved, or CPUWeight= under systemd).",
            who()
        ),
        Facts::Steal { .. } => {
            "Check the instance's CPU credits and its host, and move workloads off it.".to_owned()
        }
    }
}

/// For a pool that is running out, or has.
fn to_free(incident: &Incident) -> String {
    let is_memory = incident.kind.family() == Family::Memory;
    if let Some((culprit, state)) = incident.culprit.as_ref().zip(incident.present.culprit.as_ref())
    {
        let name = &culprit.workload;
        let relief = if is_memory { memory_relief(name, state) } else { format!("Restart {name}") };
        return format!("{relief}, then {}.", prevention(incident, name, state));
    }
    if let Some(culprit) = &incident.culprit {
        let name = &culprit.workload;
        return format!(
            "{name} has ended, so this should pass. If it does not, move workloads off the node."
        );
    }
    let is_root = sole_suspect(incident).is_some_and(|suspect| suspect.workload.is_root());
    match (is_memory, is_root, incident.blame.shares.is_empty()) {
        (true, true, _) => "No cgroup owns this memory. Move workloads off the node, then look at /proc/slabinfo and at the processes in the root cgroup.",
        (true, _, true) => "Move workloads off the node: together they need more memory than it has.",
        (true, ..) => "Restart or move the contributors, largest first, then give them memory limits that fit together.",
        (false, true, _) | (false, _, true) => "Find the processes with the most threads (ps -eo nlwp,pid,comm --sort=-nlwp), and restart them or raise kernel.pid_max.",
        (false, ..) => "Restart the contributors, largest first, then limit their threads (the kubelet's podPidsLimit, or TasksMax= under systemd).",
    }
    .to_owned()
}

fn memory_relief(name: &Workload, state: &CulpritState) -> String {
    if state.memory.is_some_and(|memory| memory.shmem > memory.held() * 0.5) {
        format!("Delete the files that {name} keeps in tmpfs (a restart does not free them)")
    } else if name.pod.is_some() {
        format!("Delete or restart {name} to get the memory back")
    } else {
        format!("Restart {name} to get the memory back")
    }
}

/// What keeps the culprit from taking the pool again.
fn prevention(incident: &Incident, name: &Workload, state: &CulpritState) -> String {
    match state.limit {
        _ if incident.kind.family() == Family::Pids => {
            "limit its threads (the kubelet's podPidsLimit, or TasksMax= under systemd)".to_owned()
        }
        Some(limit) => format!("lower its memory limit: {limit} is more than can be spared"),
        None if name.pod.is_some() => {
            "set resources.limits.memory, so that the kernel stops it and not the node".to_owned()
        }
        None => "give it a memory limit (MemoryMax= under systemd), so that the kernel stops it and not the node".to_owned(),
    }
}

fn after_the_cause(incident: &Incident) -> String {
    let is_about_a_pool = matches!(incident.kind.family(), Family::Memory | Family::Pids);
    let culprit = incident.culprit.as_ref().zip(incident.present.culprit.as_ref());
    let culprit = culprit.filter(|_| is_about_a_pool && incident.severity > Severity::Info);
    let prevention = culprit.map(|(culprit, state)| {
        format!(
            " To keep {} from doing it again, {}.",
            culprit.workload,
            prevention(incident, &culprit.workload, state)
        )
    });
    format!(
        "The warning clears by itself if the trouble does not return.{}",
        prevention.unwrap_or_default()
    )
}
