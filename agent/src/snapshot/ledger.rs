//! What Kubernetes has promised on this node, against what is really used and left.

use serde::{Deserialize, Serialize};

use crate::{
    sample::{Allocations, Cordon, Rejection, ResourceTotals, units::Bytes},
    wording::{
        Text,
        kubernetes::{self, Room},
    },
};

/// With less than this share of a resource left, a typical pod does not fit. A guess.
const LEAST_ROOM: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// `None` if the pods' use or the headroom cannot be measured.
    pub verdict: Option<Verdict>,
    pub summary: Text,
    pub resources: Vec<ResourceTotals>,
    pub memory_headroom_bytes: Option<Bytes>,
    /// The headroom that would be left if every pod grew to its request.
    pub memory_margin_at_requests_bytes: Option<i64>,
    /// The same, if every pod that has a limit grew to it.
    pub memory_margin_at_limits_bytes: Option<i64>,
    pub pods_without_memory_limit: usize,
    pub movable_pods: usize,
    pub cordon: Option<Cordon>,
    pub rejections: Vec<Rejection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    HasRoom,
    Full,
    Overpromised,
}

impl Ledger {
    pub fn new(allocations: Allocations, headroom: Option<Bytes>) -> Self {
        let margin =
            |unused: Option<Bytes>| Some((headroom?.0 as i64).saturating_sub_unsigned(unused?.0));
        let at_requests = margin(allocations.unused_requests);
        let at_limits = margin(allocations.unused_limits);
        let room = at_requests.and_then(|it| room(&allocations.lines, it)).unwrap_or(Room::Unknown);
        let short_at_limits = at_limits.filter(|&margin| margin < 0 && at_limits != at_requests);
        let short_at_limits = short_at_limits.map(|margin| Bytes(margin.unsigned_abs()));
        Self {
            verdict: match room {
                Room::Unknown => None,
                Room::Overpromised(_) => Some(Verdict::Overpromised),
                Room::Free { .. } => Some(Verdict::HasRoom),
                _ => Some(Verdict::Full),
            },
            summary: kubernetes::ledger(
                &room,
                short_at_limits,
                allocations.pods_without_memory_limit,
            ),
            resources: allocations.lines,
            memory_headroom_bytes: headroom,
            memory_margin_at_requests_bytes: at_requests,
            memory_margin_at_limits_bytes: at_limits,
            pods_without_memory_limit: allocations.pods_without_memory_limit,
            movable_pods: allocations.movable_pods,
            cordon: allocations.cordon,
            rejections: allocations.rejections,
        }
    }
}

/// `margin` is the headroom in bytes that would be left if every pod grew to its request.
fn room(resources: &[ResourceTotals], margin: i64) -> Option<Room<'_>> {
    if margin < 0 {
        return Some(Room::Overpromised(Bytes(margin.unsigned_abs())));
    }
    let find = |name| resources.iter().find(|totals| totals.resource == name);
    let (cpu, memory) = (find(ResourceTotals::CPU)?, find(ResourceTotals::MEMORY)?);
    let pods = find(ResourceTotals::PODS)?;
    let free = |totals: &ResourceTotals| totals.allocatable - totals.requests;
    let is_short = |totals: &ResourceTotals, room: f64| room <= totals.allocatable * LEAST_ROOM;
    let (really_free, promised) = (Bytes(margin.unsigned_abs()), Bytes(free(memory) as u64));
    Some(if free(pods) < 1.0 {
        Room::NoPodSlots(pods)
    } else if let Some(totals) = [memory, cpu].into_iter().find(|it| is_short(it, free(it))) {
        Room::Requested(totals)
    } else if is_short(memory, margin as f64) {
        Room::ReallyFull { free: really_free, promised }
    } else {
        Room::Free { memory: really_free.min(promised), cores: free(cpu) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A node of 4 cores and 1000 MiB, whose pods request 500 MiB and use 300 of them.
    fn ledger(cpu_requests: f64, headroom_mib: Option<u64>, unused_limits_mib: u64) -> Ledger {
        let mib = |mib| Bytes::mib(mib).0 as f64;
        let lines = [
            ("cpu", 4.0, cpu_requests, 0.2),
            ("memory", mib(1000), mib(500), mib(300)),
            ("pods", 110.0, 9.0, 9.0),
        ];
        let lines = lines.map(|(resource, allocatable, requests, used)| ResourceTotals {
            resource: resource.into(),
            allocatable,
            requests,
            limits: None,
            used: Some(used),
        });
        let allocations = Allocations {
            lines: lines.into(),
            unused_requests: Some(Bytes::mib(200)),
            unused_limits: Some(Bytes::mib(unused_limits_mib)),
            ..Allocations::default()
        };
        Ledger::new(allocations, headroom_mib.map(Bytes::mib))
    }

    #[test]
    fn the_verdict_weighs_promises_against_the_real_headroom() {
        use Verdict::*;
        for (ledger, verdict, ending) in [
            (ledger(1.0, Some(900), 200), Some(HasRoom), "500 MiB of memory and 3 CPU."),
            (ledger(1.0, Some(600), 200), Some(HasRoom), "400 MiB of memory and 3 CPU."),
            (ledger(1.0, Some(600), 700), Some(HasRoom), "memory limits: 100 MiB short."),
            (ledger(3.9, Some(600), 200), Some(Full), "take 3.9 of 4, and 0.2 is in use."),
            (ledger(1.0, Some(220), 200), Some(Full), "the scheduler sees 500 MiB."),
            (ledger(1.0, Some(150), 200), Some(Overpromised), "memory requests: 50 MiB short."),
            (ledger(1.0, None, 200), None, "no verdict."),
        ] {
            assert_eq!(ledger.verdict, verdict, "{}", ledger.summary);
            assert!(ledger.summary.raw().ends_with(ending), "{}", ledger.summary);
        }
    }
}
