//! The ledger's series.

use std::fmt;

use super::families::{Families, single};
use crate::{
    sample::{Rejection, ResourceTotals},
    snapshot::ledger::Ledger,
};

pub fn encode(ledger: &Ledger, out: &mut Families) -> fmt::Result {
    let each = |value: fn(&ResourceTotals) -> Option<f64>| {
        let lines = ledger.resources.iter().filter(|line| line.resource != ResourceTotals::PODS);
        lines.filter_map(move |line| Some((vec![("resource", &*line.resource)], value(line)?)))
    };
    let pods = ledger.resources.iter().find(|line| line.resource == ResourceTotals::PODS);
    let places = pods.map(|pods| (vec![("resource", ResourceTotals::PODS)], pods.allocatable));
    let allocatable = each(|line| Some(line.allocatable)).chain(places);
    out.gauges("kubernetes_allocatable", "What the scheduler may hand out.", allocatable)?;
    let help = "The pods' requests, summed as the scheduler does.";
    out.gauges("kubernetes_requests", help, each(|line| Some(line.requests)))?;
    out.gauges(
        "kubernetes_limits",
        "The pods' limits, summed likewise.",
        each(|line| line.limits),
    )?;
    let help = "By the kernel: the node's busy CPUs, and the pods' held memory and warm cache.";
    out.gauges("kubernetes_used", help, each(|line| line.used))?;

    let counts =
        [("api", pods.map(|pods| pods.requests)), ("kernel", pods.and_then(|pods| pods.used))];
    let counts = counts.map(|(by, count)| Some((vec![("seen_by", by)], count?)));
    out.gauges("kubernetes_pods", "Pods that have not ended.", counts.into_iter().flatten())?;
    let help = "Pods that a drain would evict.";
    out.gauges("kubernetes_movable_pods", help, single(Some(ledger.movable_pods as f64)))?;
    let unlimited = single(Some(ledger.pods_without_memory_limit as f64));
    out.gauges("kubernetes_unlimited_pods", "Pods without a memory limit.", unlimited)?;

    let margins = [
        ("requests", ledger.memory_margin_at_requests_bytes),
        ("limits", ledger.memory_margin_at_limits_bytes),
    ];
    let margins = margins.map(|(at, margin)| Some((vec![("at", at)], margin? as f64)));
    let help = "The headroom that would be left if the pods grew to their requests or limits.";
    out.gauges("kubernetes_memory_margin_bytes", help, margins.into_iter().flatten())?;
    let verdict = ledger.verdict.map(|verdict| (vec![("verdict", verdict.into())], 1.0));
    out.gauges("kubernetes_verdict", "Whether the node could take more pods.", verdict)?;

    let cordon = ledger.cordon.as_ref().and_then(|cordon| {
        let manager = cordon.manager.as_deref().unwrap_or("unknown");
        Some((vec![("manager", manager)], cordon.since?.0 as f64))
    });
    let help = "When the node was cordoned, and by which field manager.";
    out.gauges("kubernetes_cordoned_since_timestamp_seconds", help, cordon)?;

    let rejected = |count: fn(&Rejection) -> u32| {
        ledger.rejections.iter().map(move |rejection| {
            let owner = rejection.owner.as_deref().unwrap_or_default();
            (vec![("reason", &*rejection.reason), ("owner", owner)], f64::from(count(rejection)))
        })
    };
    let help = "Pods that the kubelet rejected in the last ten minutes.";
    out.gauges("kubernetes_rejected_pods", help, rejected(|pods| pods.recent))?;
    let help = "Rejected pods that are still in the API.";
    out.gauges("kubernetes_rejected_pods_remaining", help, rejected(|pods| pods.remaining))
}
