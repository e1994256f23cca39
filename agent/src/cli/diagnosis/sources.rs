//! Grades each source, and each privilege that is no source of its own.

use super::{Check, Evidence, Grade};
use crate::sample::{Counter, SourceState};

/// What a source gives, and the fix where its own complaint names none.
const SOURCES: [(&str, &str, &str); 11] = [
    ("memory", "the node's headroom", HOST_PROC),
    ("paging", "reclaim and refaults", HOST_PROC),
    ("psi", "pressure stall times", HOST_PROC),
    ("tasks", "threads, their limit, and steal", HOST_PROC),
    ("disks", "each disk's load and latency", HOST_PROC),
    ("cgroups", "workloads and their limits", HOST_CGROUPS),
    ("cgroup_stats", "what each workload holds", HOST_CGROUPS),
    ("names", "pod and container names", "mount the host's /var/log/containers"),
    (
        "ebpf",
        "exact reclaim, D-state and IO times",
        "use Linux 5.10 or later, built with CONFIG_DEBUG_INFO_BTF",
    ),
    ("threads", "threads in D state", HOST_PROC),
    ("daemons", "the node's own daemons", HOST_PROC),
];

const HOST_PROC: &str = "run as root on the host, or mount its /proc under --host-root";
const HOST_CGROUPS: &str = "mount the host's /sys/fs/cgroup under --host-root";
const NEWER_KERNEL: &str = "use a newer kernel";

pub(super) fn check(evidence: &Evidence) -> Vec<Check> {
    let sources = evidence.sample.sources.iter().map(|source| grade(evidence, source));
    sources.chain([wait_sites(evidence), locked_memory(evidence)]).collect()
}

fn working(name: &str, gives: &str) -> Check {
    Check { name: name.to_owned(), state: Grade::Working, cause: gives.to_owned(), fix: None }
}

fn lacking(name: &str, state: Grade, cause: &str, fix: &str) -> Check {
    Check { name: name.to_owned(), state, cause: cause.to_owned(), fix: Some(fix.to_owned()) }
}

/// A complaint reads `consequence; fix: error`, and the last two can be absent.
fn missing(name: &str, problem: &str, usual_fix: &str) -> Check {
    let Some((cause, rest)) = problem.split_once("; ") else {
        let fix = if problem.contains("--no-ebpf") { "leave out --no-ebpf" } else { usual_fix };
        return lacking(name, Grade::Missing, problem, fix);
    };
    match rest.split_once(": ") {
        Some((fix, error)) => lacking(name, Grade::Missing, &format!("{cause} ({error})"), fix),
        None => lacking(name, Grade::Missing, cause, rest),
    }
}

fn grade(evidence: &Evidence, SourceState { name, problem }: &SourceState) -> Check {
    let known = SOURCES.iter().find(|(known, ..)| known == name);
    let (gives, usual_fix) = known.map_or(("", HOST_PROC), |&(_, gives, fix)| (gives, fix));
    if let Some(problem) = problem {
        return missing(name, problem, usual_fix);
    }
    let sample = &evidence.sample;
    let has_workloads =
        sample.cgroups.iter().any(|cgroup| cgroup.detail.is_some() && cgroup.info.depth > 0);
    let (cause, fix) = match name.as_str() {
        "memory" if sample.memory.is_some_and(|memory| memory.reserve.is_none()) => {
            ("without zoneinfo, the kernel's reserve counts as headroom", HOST_PROC)
        }
        "paging" if sample.paging.refaulted.is_none() => {
            ("the kernel counts no refaults", NEWER_KERNEL)
        }
        "tasks" if sample.tasks.is_some_and(|tasks| tasks.limit.is_none()) => {
            ("pid_max cannot be read", HOST_PROC)
        }
        "psi" if has_workloads && !evidence.counts(Counter::PressureMemory) => (
            "for the node, but not for each workload",
            "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1)",
        ),
        "daemons" if sample.cgroups.iter().all(|cgroup| cgroup.daemon.is_none()) => {
            return lacking(name, Grade::Missing, "not even PID 1 is visible", HOST_PROC);
        }
        _ => return working(name, gives),
    };
    lacking(name, Grade::Reduced, cause, fix)
}

fn wait_sites(evidence: &Evidence) -> Check {
    let from_probes = evidence.is_up("ebpf") && evidence.sees_symbols;
    match from_probes || (evidence.may_trace && evidence.is_up("threads")) {
        true => working("wait_sites", "where a stuck thread waits"),
        false => lacking(
            "wait_sites",
            Grade::Missing,
            "the kernel does not tell where a stuck thread waits",
            "add CAP_SYSLOG to the probes (kernel.kptr_restrict must be below 2), or run with CAP_SYS_PTRACE",
        ),
    }
}

fn locked_memory(evidence: &Evidence) -> Check {
    match &evidence.lock_problem {
        None => working("locked_memory", "the agent answers while the node thrashes"),
        Some(problem) => missing("locked_memory", problem, "run as root, or with CAP_IPC_LOCK"),
    }
}
