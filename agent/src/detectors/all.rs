//! Runs every detector, causes before their effects.

use super::{cpu, disk, exhaustion, finding::Finding, limit, stuck, thrash, undersized};
use crate::pools::Pools;

/// It is given what those before it have found.
type Detector = fn(&Pools, &[Finding]) -> Vec<Finding>;

const DETECTORS: &[Detector] = &[
    |pools, _| exhaustion::forecast(&pools.memory, pools.longest_window),
    |pools, found| undersized::detect(&pools.memory, found),
    |pools, _| exhaustion::forecast(&pools.pids, pools.longest_window),
    |pools, _| exhaustion::exhausted(&pools.pids),
    thrash::detect,
    disk::detect,
    limit::detect,
    stuck::detect,
    cpu::detect,
];

pub fn detect(pools: &Pools) -> Vec<Finding> {
    let mut findings = Vec::new();
    for detector in DETECTORS {
        findings.extend(detector(pools, &findings));
    }
    findings
}
