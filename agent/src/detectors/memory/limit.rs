//! `limit_thrash`: a workload thrashes at its own limit. That is its own trouble and
//! only `info`, until it takes a disk with it, which the disk detector sees.

use super::pool::is_at_own_limit;
use crate::{
    detectors::{Finding, Kind, Severity, blame::Blame},
    history::{History, Horizon},
    sample::{Workload, units::Bytes},
};

/// The share of its time that a thrashing workload is stalled.
const STALLED: f64 = 0.3;

pub fn detect(history: &History, found: &[Finding]) -> Option<Finding> {
    if found.iter().any(|finding| finding.kind == Kind::LimitThrash) {
        return None;
    }
    let thrashing = history
        .cgroups
        .iter()
        .enumerate()
        .filter(|&(index, _)| is_thrashing(history, index, Horizon::Lasting));
    let (_, part) = thrashing.max_by(|a, b| {
        a.1.paging_in(Horizon::Lasting).total_cmp(&b.1.paging_in(Horizon::Lasting))
    })?;
    let (name, paging_in) = (part.workload(), Bytes(part.paging_in(Horizon::Now) as u64));
    let summary = format!(
        "{name} is thrashing at its own memory limit, reading {paging_in}/s back in; nobody else is harmed."
    );
    let blame = Blame { culprit: Some(name.clone()), contributors: Vec::new() };
    Some(blame.into_finding(Kind::LimitThrash, Severity::Info, &[], summary, advice(name)))
}

pub fn is_thrashing(history: &History, index: usize, horizon: Horizon) -> bool {
    let part = &history.cgroups[index];
    part.memory_stalled.over(horizon) >= STALLED
        && part.is_paging_in()
        && is_at_own_limit(history, index)
}

pub fn advice(workload: &Workload) -> String {
    format!(
        "Raise the memory limit of {workload}: its working set does not fit. A restart helps only for a while."
    )
}
