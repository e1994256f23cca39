//! Grades each detector by the sources that it rests on.

use super::{Check, Evidence, Grade};
use crate::detectors::Kind;

struct Needs {
    kind: Kind,
    sees: &'static str,
    /// It is blind without any of these.
    vital: &'static [&'static str],
    /// A source, and what is lost without it.
    helpful: &'static [(&'static str, &'static str)],
}

/// Stalls come from the probes, or else from the sweep of the threads.
const STALLS: &str = "ebpf or threads";

const CULPRIT: (&str, &str) = ("cgroup_stats", "it names no culprit");
const SAMPLED: (&str, &str) = ("ebpf", "short stalls can be missed");
const DAEMONS: (&str, &str) = ("daemons", "harm to the daemons is not told from other harm");

const DETECTORS: [Needs; 8] = [
    Needs {
        kind: Kind::MemoryExhaustion,
        sees: "forecasts the end of the headroom",
        vital: &["memory", "cgroups"],
        helpful: &[CULPRIT],
    },
    Needs {
        kind: Kind::MemoryThrash,
        sees: "workloads that lose their working sets",
        vital: &["memory", "paging", "cgroups", STALLS],
        helpful: &[CULPRIT, SAMPLED, DAEMONS],
    },
    Needs {
        kind: Kind::LimitThrash,
        sees: "thrash at a workload's own limit",
        vital: &["cgroups", "cgroup_stats", STALLS],
        helpful: &[SAMPLED],
    },
    Needs {
        kind: Kind::IoSaturation,
        sees: "a disk that delays the daemons",
        vital: &["disks", "cgroups", STALLS],
        helpful: &[("ebpf", "blame goes by requests and not by time"), DAEMONS],
    },
    Needs {
        kind: Kind::WritebackBacklog,
        sees: "dirty pages behind a slow disk",
        vital: &["memory", "disks", "cgroups", STALLS],
        helpful: &[CULPRIT, SAMPLED, DAEMONS],
    },
    Needs {
        kind: Kind::TasksStuck,
        sees: "hung mounts and devices",
        vital: &[STALLS],
        helpful: &[("wait_sites", "it cannot say where they wait"), DAEMONS],
    },
    Needs {
        kind: Kind::PidExhaustion,
        sees: "forecasts the end of the process IDs",
        vital: &["tasks"],
        helpful: &[("cgroups", CULPRIT.1)],
    },
    Needs {
        kind: Kind::CpuStarvation,
        sees: "daemons that get no CPU",
        vital: &["daemons or tasks"],
        helpful: &[("daemons", "it sees only steal"), CULPRIT],
    },
];

pub(super) fn check(evidence: &Evidence, sources: &[Check]) -> Vec<Check> {
    let is_missing =
        |name: &str| sources.iter().any(|it| it.name == name && it.state == Grade::Missing);
    let is_lacking = |need: &&str| need.split(" or ").all(is_missing);
    let grade = |needs: &Needs| {
        let vital: Vec<_> = needs.vital.iter().copied().filter(is_lacking).collect();
        let helpful: Vec<_> =
            needs.helpful.iter().filter(|(source, _)| is_missing(source)).collect();
        let has_no_limit = evidence.sample.tasks.is_none_or(|tasks| tasks.limit.is_none());
        let (state, cause, wanted) = if !vital.is_empty() {
            (Grade::Missing, format!("blind without {}", vital.join(", ")), vital)
        } else if needs.kind == Kind::PidExhaustion && has_no_limit {
            (Grade::Missing, "blind without pid_max".to_owned(), vec!["tasks"])
        } else if !helpful.is_empty() {
            let losses: Vec<_> = helpful.iter().map(|(_, loss)| *loss).collect();
            (Grade::Reduced, losses.join("; "), helpful.iter().map(|(source, _)| *source).collect())
        } else {
            (Grade::Working, needs.sees.to_owned(), Vec::new())
        };
        let fix =
            (!wanted.is_empty()).then(|| format!("see {} under the sources", wanted.join(", ")));
        Check { name: needs.kind.name().to_owned(), state, cause, fix }
    };
    DETECTORS.iter().map(grade).collect()
}
