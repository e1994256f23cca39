//! What Kubernetes has promised on this node, against what is really used and left.

use serde::{Deserialize, Serialize};

use crate::{
    sample::{Allocations, Cordon, Rejection, ResourceTotals, units::Bytes},
    snapshot::Snapshot,
};

/// With less than this share of a resource left, a typical pod does not fit.
const LEAST_ROOM: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// `None` if the pods' use or the headroom cannot be measured.
    pub verdict: Option<Verdict>,
    pub summary: String,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    HasRoom,
    Full,
    Overpromised,
}

impl Verdict {
    pub const fn name(self) -> &'static str {
        match self {
            Self::HasRoom => "has_room",
            Self::Full => "full",
            Self::Overpromised => "overpromised",
        }
    }
}

impl Ledger {
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let allocations = snapshot.node.kubernetes.as_ref()?.allocations.clone()?;
        Some(Self::new(allocations, snapshot.headroom.map(|headroom| headroom.expected)))
    }

    fn new(allocations: Allocations, headroom: Option<Bytes>) -> Self {
        let margin = |unused: Option<Bytes>| {
            let (headroom, unused) = (headroom?.0, unused?.0);
            Some((headroom as i64).saturating_sub_unsigned(unused))
        };
        let (at_requests, at_limits) =
            (margin(allocations.unused_requests), margin(allocations.unused_limits));
        let judged = at_requests.and_then(|margin| judge(&allocations.lines, margin));
        let verdict = judged.as_ref().map(|(verdict, _)| *verdict);
        let unknown = || "Without the pods' real use, there is no verdict.".to_owned();
        let sentences = [
            Some(judged.map_or_else(unknown, |(_, sentence)| sentence)),
            at_limits.filter(|&margin| margin < 0 && at_limits != at_requests).map(|margin| {
                let short = Bytes(margin.unsigned_abs());
                format!("It would not survive its pods using their memory limits: {short} short.")
            }),
            (allocations.pods_without_memory_limit > 0).then(|| {
                format!("Pods without a memory limit: {}.", allocations.pods_without_memory_limit)
            }),
        ];
        Self {
            verdict,
            summary: sentences.into_iter().flatten().collect::<Vec<_>>().join(" "),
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

fn judge(lines: &[ResourceTotals], margin: i64) -> Option<(Verdict, String)> {
    if margin < 0 {
        let short = Bytes(margin.unsigned_abs());
        let sentence = format!(
            "The node would not survive its pods using their memory requests: {short} short."
        );
        return Some((Verdict::Overpromised, sentence));
    }
    let line = |resource| lines.iter().find(|line| line.resource == resource);
    let (cpu, memory, pods) =
        (line(ResourceTotals::CPU)?, line(ResourceTotals::MEMORY)?, line(ResourceTotals::PODS)?);
    let free = |line: &ResourceTotals| line.allocatable - line.requests;
    let is_short = |line: &ResourceTotals, room: f64| room <= line.allocatable * LEAST_ROOM;

    let full = |cause: String| Some((Verdict::Full, format!("The node is full: {cause}.")));
    if free(pods) < 1.0 {
        return full(format!("it has all the {} pods that it allows", pods.allocatable));
    }
    if let Some(line) = [memory, cpu].into_iter().find(|line| is_short(line, free(line))) {
        let (taken, all) = (line.show(line.requests), line.show(line.allocatable));
        let used = line.used.map(|used| format!(", and {} is in use", line.show(used)));
        let (resource, used) = (&line.resource, used.unwrap_or_default());
        return full(format!("{resource} requests take {taken} of {all}{used}"));
    }
    if is_short(memory, margin as f64) {
        let (left, promised) = (memory.show(margin as f64), memory.show(free(memory)));
        return full(format!(
            "only {left} of memory is really free, though the scheduler sees {promised}"
        ));
    }
    let (memory, cpu) = (memory.show(free(memory).min(margin as f64)), cpu.show(free(cpu)));
    let sentence =
        format!("The node could take more: requests for {memory} of memory and {cpu} CPU.");
    Some((Verdict::HasRoom, sentence))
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
            assert!(ledger.summary.ends_with(ending), "{}", ledger.summary);
        }
    }
}
