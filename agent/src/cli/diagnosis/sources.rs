//! Grades each source, and each privilege that is no source of its own.

use super::{
    check::{Check, Grade},
    observations::Observations,
};
use crate::sample::{Counter, Problem, Source, SourceState};

const HOST_PROC: &str = "run as root on the host, or mount its /proc under --host-root";
const HOST_CGROUPS: &str = "mount the host's /sys/fs/cgroup under --host-root";
const NEWER_KERNEL: &str = "use a newer kernel";

pub(super) fn check(observations: &Observations) -> Vec<Check> {
    let problem = observations.lock_problem.clone();
    let privileges =
        [wait_sites(observations), SourceState { name: Source::LockedMemory, problem }];
    let states = observations.sample.sources.iter().chain(&privileges);
    states.map(|state| grade(observations, state)).collect()
}

/// What a source gives, and the fix for a problem that names none.
fn describe(source: Source) -> (&'static str, &'static str) {
    match source {
        Source::Memory => ("the node's headroom", HOST_PROC),
        Source::Paging => ("reclaim and refaults", HOST_PROC),
        Source::Psi => ("pressure stall times", HOST_PROC),
        Source::Tasks => ("threads, their limit, and steal", HOST_PROC),
        Source::Disks => ("each disk's load and latency", HOST_PROC),
        Source::Cgroups => ("workloads and their limits", HOST_CGROUPS),
        Source::CgroupStats => ("what each workload holds", HOST_CGROUPS),
        Source::Names => ("pod and container names", "mount the host's /var/log/containers"),
        Source::Ebpf => (
            "exact reclaim, D-state and IO times",
            "use Linux 5.10 or later, built with CONFIG_DEBUG_INFO_BTF",
        ),
        Source::Threads => ("threads in D state", HOST_PROC),
        Source::Daemons => ("the node's own daemons", HOST_PROC),
        Source::WaitSites => (
            "where a stuck thread waits",
            "add CAP_SYSLOG to the probes (kernel.kptr_restrict must be below 2), or run with CAP_SYS_PTRACE",
        ),
        Source::LockedMemory => {
            ("the agent answers while the node thrashes", "run as root, or with CAP_IPC_LOCK")
        }
        // Only `run` has these.
        Source::Alertmanager | Source::Kubernetes | Source::KubernetesWrites | Source::Recorder => {
            ("", "see the agent's log")
        }
    }
}

fn lacking(source: Source, state: Grade, cause: &str, fix: &str) -> Check {
    Check { name: source.name(), state, cause: cause.to_owned(), fix: Some(fix.to_owned()) }
}

fn grade(observations: &Observations, state: &SourceState) -> Check {
    let (name, (gives, usual_fix)) = (state.name, describe(state.name));
    if let Some(Problem { cause, fix, error, is_partial }) = &state.problem {
        let is_turned_off = name == Source::Ebpf && !observations.use_ebpf;
        let usual_fix = if is_turned_off { "leave out --no-ebpf" } else { usual_fix };
        let cause = error.as_ref().map_or(cause.clone(), |error| format!("{cause} ({error})"));
        let grade = if *is_partial { Grade::Reduced } else { Grade::Missing };
        return lacking(name, grade, &cause, fix.as_deref().unwrap_or(usual_fix));
    }
    let sample = &observations.sample;
    let has_workloads =
        sample.cgroups.iter().any(|cgroup| cgroup.detail.is_some() && cgroup.info.depth > 0);
    let (cause, fix) = match name {
        Source::Memory if sample.memory.is_some_and(|memory| memory.reserve.is_none()) => {
            ("without zoneinfo, the kernel's reserve counts as headroom", HOST_PROC)
        }
        Source::Paging if sample.paging.refaulted.is_none() => {
            ("the kernel counts no refaults", NEWER_KERNEL)
        }
        Source::Tasks if sample.tasks.is_some_and(|tasks| tasks.limit.is_none()) => {
            ("pid_max cannot be read", HOST_PROC)
        }
        Source::Psi if has_workloads && !observations.counts(Counter::PressureMemory) => (
            "for the node, but not for each workload",
            "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1)",
        ),
        Source::Daemons if sample.cgroups.iter().all(|cgroup| cgroup.daemon.is_none()) => {
            return lacking(name, Grade::Missing, "not even PID 1 is visible", HOST_PROC);
        }
        _ => {
            return Check {
                name: name.name(),
                state: Grade::Working,
                cause: gives.to_owned(),
                fix: None,
            };
        }
    };
    lacking(name, Grade::Reduced, cause, fix)
}

fn wait_sites(observations: &Observations) -> SourceState {
    let from_probes = observations.is_up(Source::Ebpf) && observations.sees_symbols;
    let from_wchan = observations.is_up(Source::Threads) && observations.may_trace;
    let problem = (!from_probes && !from_wchan)
        .then(|| Problem::new("the kernel does not tell where a stuck thread waits"));
    SourceState { name: Source::WaitSites, problem }
}
