//! Parts of sentences.

use std::{sync::Arc, time::Duration};

use crate::{
    detectors::Suspect,
    history::Purpose,
    incidents::Incident,
    kinds::Family,
    pools::Scope,
    sample::{
        Workload,
        units::{Roughly, Threads},
    },
};

/// `1 thread`, `2 threads`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn stalled(share: f64) -> String {
    format!("stalled {} of the time", percent(share.min(1.0)))
}

pub fn stuck(threads: Threads, oldest: Duration, site: Option<impl std::fmt::Display>) -> String {
    let site = site.map(|site| format!(" in {site}")).unwrap_or_default();
    format!("{threads} stuck for {}{site}", Roughly(oldest))
}

pub(super) fn pool(scope: &Scope) -> String {
    match scope {
        Scope::Node => "the node".to_owned(),
        Scope::Limit(group) => format!("the shared limit on {}", group.cgroup),
        Scope::Numa(nodes) => {
            let ids: Vec<_> =
                (0..u64::BITS).filter(|id| nodes >> id & 1 == 1).map(|id| id.to_string()).collect();
            match &ids[..] {
                [id] => format!("NUMA node {id}"),
                _ => format!("the set of NUMA nodes {}", ids.join(",")),
            }
        }
    }
}

pub(super) fn set_aside(purpose: Purpose) -> String {
    match purpose {
        Purpose::HugePages => "the pool of huge pages",
        Purpose::Hypervisor => "the hypervisor's balloon",
        Purpose::Driver => "the GPU driver's memory",
    }
    .to_owned()
}

/// `a`, `a and b`, `a, b and c`.
pub(super) fn listed(workloads: &[Arc<Workload>]) -> String {
    let names: Vec<_> = workloads.iter().map(ToString::to_string).collect();
    match names.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// The one suspect that a sentence may be about: the majority, as long as the incident's labels
/// do not name somebody else.
pub(super) fn sole_suspect(incident: &Incident) -> Option<&Suspect> {
    let is_labelled = |it: &&Suspect| {
        incident.culprit.as_ref().is_none_or(|culprit| culprit.workload == it.workload)
    };
    incident.blame.majority().filter(is_labelled)
}

/// Who is behind an incident, as the subject of a sentence. `None` if no workload is.
pub(super) fn subject(incident: &Incident) -> Option<String> {
    if incident.finding.as_ref().is_some_and(|finding| finding.blame.shares.is_empty()) {
        return None;
    }
    Some(match sole_suspect(incident) {
        // The root's count of threads includes every workload that has too few for a series.
        Some(it) if it.workload.is_root() && incident.kind.family() == Family::Pids => {
            "the root cgroup or a crowd of small workloads".to_owned()
        }
        Some(it) if it.workload.is_root() && incident.present.is_blind_to_workloads => {
            "something that the agent cannot name".to_owned()
        }
        Some(suspect) => suspect.workload.to_string(),
        None => match (&incident.blame.shares[..], &incident.culprit) {
            ([], culprit) => culprit.as_ref()?.workload.to_string(),
            ([first, ..], _) => format!("a group of workloads led by {}", first.suspect.workload),
        },
    })
}
