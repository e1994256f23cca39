//! The series of one scrape. What is unknown has no series.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use foreshock_ebpf::LATENCY_BOUNDS_NS;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

use super::{
    families::{Families, Labels, single},
    kubernetes,
};
use crate::{
    sample::{Counter, Workload, units::Bytes},
    snapshot::{Row, Snapshot, Warning},
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(snapshot: Arc<Snapshot>, age: Duration) -> String {
    let mut registry = Registry::with_prefix("foreshock");
    registry.register_collector(Box::new(Scrape { snapshot, age }));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

/// A family of per-workload counters: its name, its help, the label that tells its
/// counters apart, and each counter with its value of that label.
type CounterFamily =
    (&'static str, &'static str, Option<&'static str>, &'static [(Counter, &'static str)]);

const WORKLOAD_COUNTERS: [CounterFamily; 7] = [
    (
        "cgroup_reclaim_seconds",
        "Time in direct reclaim, because the node is short or at the cgroup's own limit.",
        Some("scope"),
        &[(Counter::ReclaimNode, "node"), (Counter::ReclaimLimit, "limit")],
    ),
    (
        "cgroup_dstate_seconds",
        "Time in uninterruptible sleep, summed over threads, open waits included.",
        Some("cause"),
        &[
            (Counter::WaitMemory, "memory"),
            (Counter::WaitIo, "io"),
            (Counter::WaitOther, "other"),
            (Counter::WaitUnknown, "unknown"),
        ],
    ),
    (
        "cgroup_block_io_seconds",
        "Latency of the cgroup's completed block requests.",
        None,
        &[(Counter::BlockTime, "")],
    ),
    (
        "cgroup_block_io_requests",
        "Completed block requests that the cgroup owned.",
        None,
        &[(Counter::BlockRequests, "")],
    ),
    (
        "cgroup_refault_bytes",
        "File pages read again soon after their eviction.",
        None,
        &[(Counter::RefaultedBytes, "")],
    ),
    ("cgroup_oom_kills", "Processes that the OOM killer ended.", None, &[(Counter::OomKills, "")]),
    (
        "cgroup_pressure_seconds",
        "Time in which at least one of the cgroup's tasks was stalled (PSI).",
        Some("resource"),
        &[(Counter::PressureMemory, "memory"), (Counter::PressureIo, "io")],
    ),
];

struct Scrape {
    snapshot: Arc<Snapshot>,
    age: Duration,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let out = &mut Families(encoder);
        self.verdict(out)?;
        self.workloads(out)?;
        self.node(out)?;
        self.disks(out)?;
        self.snapshot.ledger().iter().try_for_each(|ledger| kubernetes::encode(ledger, out))?;
        self.agent(out)
    }
}

impl Scrape {
    fn verdict(&self, out: &mut Families) -> fmt::Result {
        let warnings = || self.snapshot.warnings.iter();
        // Two that are fading can come to have the same labels.
        let raised: BTreeSet<_> = warnings().map(warning_labels).collect();
        let raised = raised.into_iter().map(|labels| (labels, 1.0));
        out.gauges("warning", "1 while a warning is raised.", raised)?;

        let ended = self
            .snapshot
            .previous_boot()
            .map(|boot| (warning_labels(&boot.warning), boot.ended_at.0 as f64));
        let help =
            "When the previous boot was last recorded, if it ended uncleanly under a warning.";
        out.gauges("previous_boot_end_timestamp_seconds", help, ended)?;

        let mut forecasts: Vec<_> = warnings()
            .filter_map(|warning| Some((warning.kind.name(), warning.seconds_to_stall?)))
            .collect();
        forecasts.sort();
        forecasts.dedup_by_key(|(kind, _)| *kind);
        let forecasts =
            forecasts.into_iter().map(|(kind, seconds)| (vec![("kind", kind)], seconds as f64));
        out.gauges("seconds_to_stall", "Forecast time until the node stalls.", forecasts)?;

        let headroom = self.snapshot.headroom;
        let help = "Free memory, cold cache and free swap of the pool that has least.";
        out.gauges(
            "memory_headroom_bytes",
            help,
            single(headroom.map(|headroom| bytes(headroom.expected))),
        )?;
        let help = "The headroom if all cache that has caused no refaults proves cold.";
        out.gauges(
            "memory_headroom_best_case_bytes",
            help,
            single(headroom.map(|headroom| bytes(headroom.best_case))),
        )
    }

    fn workloads(&self, out: &mut Families) -> fmt::Result {
        let rows = &self.snapshot.rows;
        for (name, help, label, counters) in WORKLOAD_COUNTERS {
            let series = rows.iter().flat_map(|row| {
                counters.iter().filter_map(move |&(counter, value)| {
                    let total = row.counters.get(counter)? as f64 / counter.steps_per_unit();
                    let mut labels = labels_of(&row.workload);
                    labels.extend(label.map(|label| (label, value)));
                    Some((labels, total))
                })
            });
            out.counters(name, help, series)?;
        }
        let each = |value: fn(&Row) -> Option<f64>| {
            rows.iter().filter_map(move |row| Some((labels_of(&row.workload), value(row)?)))
        };
        let help =
            "Memory that only the workload can give back: anonymous, tmpfs, kernel and swapped.";
        out.gauges("cgroup_memory_held_bytes", help, each(|row| row.held.map(bytes)))?;
        let help = "Age of the cgroup's oldest block request in flight.";
        out.gauges(
            "cgroup_block_io_oldest_request_seconds",
            help,
            each(|row| Some(row.oldest_request?.as_secs_f64())),
        )
    }

    fn node(&self, out: &mut Families) -> fmt::Result {
        let node = &self.snapshot.node;
        let paging = node.paging;
        out.gauges(
            "memory_capacity_bytes",
            "Size of the pool that has the least headroom.",
            single(self.snapshot.headroom.map(|headroom| bytes(headroom.capacity))),
        )?;
        out.counters(
            "memory_reclaimed_bytes",
            "Memory reclaimed because the node was short.",
            single(paging.reclaimed.map(bytes)),
        )?;
        out.counters(
            "memory_refault_bytes",
            "File pages read again soon after their eviction.",
            single(paging.refaulted.map(bytes)),
        )?;
        out.counters(
            "oom_kills",
            "Processes that the OOM killer ended.",
            single(paging.oom_kills.map(|kills| kills as f64)),
        )?;
        let resources = [
            ("memory", node.pressure.memory),
            ("io", node.pressure.io),
            ("cpu", node.pressure.cpu),
        ];
        let pressure = resources.into_iter().flat_map(|(resource, stalled)| {
            [("some", stalled.some), ("full", stalled.full)].map(|(tasks, time)| {
                Some((vec![("resource", resource), ("tasks", tasks)], time?.as_secs_f64()))
            })
        });
        out.counters(
            "pressure_seconds",
            "Time in which some or all tasks were stalled (PSI).",
            pressure.flatten(),
        )?;
        out.gauges(
            "tasks",
            "Threads on the node.",
            single(node.tasks.map(|tasks| tasks.threads.0 as f64)),
        )?;
        let limit = node.tasks.and_then(|tasks| tasks.limit);
        out.gauges(
            "tasks_limit",
            "The lowest of pid_max, threads-max and the pids.max that the pods share.",
            single(limit.map(|limit| limit.0 as f64)),
        )
    }

    fn disks(&self, out: &mut Families) -> fmt::Result {
        let disks = || {
            self.snapshot.node.disks.iter().map(|disk| (vec![("disk", disk.name.as_str())], disk))
        };
        let busy = disks().map(|(labels, disk)| (labels, disk.busy.as_secs_f64()));
        out.counters("disk_busy_seconds", "Time with at least one request in flight.", busy)?;
        let oldest =
            disks().filter_map(|(labels, disk)| Some((labels, disk.oldest_request?.as_secs_f64())));
        out.gauges("disk_oldest_request_seconds", "Age of the oldest request in flight.", oldest)?;

        let mut latencies =
            disks().filter_map(|(labels, disk)| Some((labels, disk.latency?))).peekable();
        if latencies.peek().is_none() {
            return Ok(());
        }
        let help = "Latency of block requests, queueing included.";
        let mut family = out.0.encode_descriptor(
            "disk_request_duration_seconds",
            help,
            None,
            MetricType::Histogram,
        )?;
        latencies.try_for_each(|(labels, latency)| {
            let bounds =
                LATENCY_BOUNDS_NS.iter().map(|&nanos| nanos as f64 / 1e9).chain([f64::INFINITY]);
            let buckets: Vec<_> = bounds.zip(latency.buckets).collect();
            let count = latency.buckets.iter().sum();
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                latency.sum.as_secs_f64(),
                count,
                &buckets,
                None,
            )
        })
    }

    fn agent(&self, out: &mut Families) -> fmt::Result {
        let node = &self.snapshot.node;
        let sources = node
            .sources
            .iter()
            .map(|source| (vec![("source", source.name.name())], f64::from(source.is_up())));
        out.gauges("source_up", "Whether each source works. /status says why not.", sources)?;
        out.gauges(
            "sample_age_seconds",
            "Age of the sample that these values come from.",
            single(Some(self.age.as_secs_f64())),
        )?;
        out.gauges(
            "workloads",
            "Workloads that the detectors see.",
            single(Some(self.snapshot.workload_count as f64)),
        )?;
        let dropped =
            self.snapshot.recorder.as_ref().map(|recorder| recorder.dropped_samples as f64);
        out.counters(
            "recorder_dropped_samples",
            "Samples that could not be recorded.",
            single(dropped),
        )?;
        let dropped = node.dropped_updates.map(|count| count as f64);
        out.counters("ebpf_dropped_updates", "Probe updates lost to a full map.", single(dropped))?;
        out.gauges(
            "build_info",
            "The agent's version.",
            [(vec![("version", env!("CARGO_PKG_VERSION"))], 1.0)],
        )
    }
}

fn bytes(amount: Bytes) -> f64 {
    amount.0 as f64
}

fn warning_labels(warning: &Warning) -> Labels<'_> {
    let culprit = warning.culprit_label().unwrap_or_default();
    vec![("kind", warning.kind.name()), ("severity", warning.severity.name()), ("culprit", culprit)]
}

fn labels_of(workload: &Workload) -> Labels<'_> {
    let names = [
        ("namespace", &workload.namespace),
        ("pod", &workload.pod),
        ("container", &workload.container),
    ];
    let names = names.into_iter().filter_map(|(label, name)| Some((label, name.as_deref()?)));
    [("cgroup", workload.cgroup.as_str())].into_iter().chain(names).collect()
}
