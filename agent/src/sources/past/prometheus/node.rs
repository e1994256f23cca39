//! A page's readings of the node as a whole.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;

use super::{fleet::MEM_TOTAL, page::Page};
use crate::{
    sample::units::{Bytes, WallTime},
    sources::{
        past::entry::{Entry, Figure, Reading},
        prometheus::Matchers,
    },
};

type Meaning = fn(f64) -> Figure;

const EXPORTED: [(&str, Meaning); 7] = [
    (MEM_TOTAL, total),
    ("node_memory_MemAvailable_bytes", |it| Figure::Available(Bytes(it as u64))),
    ("node_memory_Mapped_bytes", |it| Figure::Mapped(Bytes(it as u64))),
    ("node_memory_Shmem_bytes", |it| Figure::Shmem(Bytes(it as u64))),
    ("node_vmstat_oom_kill", |it| Figure::OomKills(it as u64)),
    ("node_pressure_memory_stalled_seconds_total", |it| {
        Figure::Stalled(Duration::try_from_secs_f64(it).unwrap_or_default())
    }),
    ("node_boot_time_seconds", |it| Figure::Booted(WallTime(it as u64))),
];

fn total(bytes: f64) -> Figure {
    Figure::Total(Bytes(bytes as u64))
}

/// Where a node's series are.
pub struct NodeSeries<'a> {
    pub scope: &'a Matchers,
    pub name: &'a str,
    /// The label that has the name on cAdvisor's series.
    pub label: &'a str,
    pub exporters: &'a BTreeSet<String>,
    /// False where the user has said how much the workloads can hold.
    pub needs_capacity: bool,
}

impl NodeSeries<'_> {
    pub fn readings(&self, page: &Page) -> Result<Vec<Entry>> {
        let of_node = self.scope.equal("node", self.name);
        let ready = of_node.equal("condition", "Ready").equal("status", "true");
        let mut entries =
            read(page, &ready, &[("kube_node_status_condition", |it| Figure::Ready(it > 0.0))])?;
        if !self.needs_capacity {
            return Ok(entries);
        }
        if !self.exporters.is_empty() {
            entries.extend(read(page, &self.scope.any_of("instance", self.exporters), &EXPORTED)?);
            return Ok(entries);
        }
        // What the node uses outside its pods is unknown, and allocatable memory allows for it.
        let memory = of_node.equal("resource", "memory");
        let mut capacity = read(page, &memory, &[("kube_node_status_allocatable", total)])?;
        if capacity.is_empty() {
            let kubelet = self.scope.equal(self.label, self.name);
            capacity = read(page, &kubelet, &[("machine_memory_bytes", total)])?;
        }
        entries.extend(capacity);
        Ok(entries)
    }
}

fn read(page: &Page, matchers: &Matchers, metrics: &[(&str, Meaning)]) -> Result<Vec<Entry>> {
    let matchers = match metrics {
        [(only, _)] => matchers.named(only),
        _ => matchers.any_of("__name__", metrics.iter().map(|(name, _)| name)),
    };
    let found = page.samples(&matchers, |labels| labels.get("__name__").to_owned())?;
    let readings = metrics.iter().flat_map(|(name, meaning)| {
        let series = found.iter().filter(move |(labels, _)| labels.get("__name__") == *name);
        let points = series.flat_map(|(_, points)| points);
        points.map(|&(time, value)| Entry::Reading(Reading { time, figure: meaning(value) }))
    });
    Ok(readings.collect())
}
