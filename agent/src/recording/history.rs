//! The stored form of the history, for checkpoints.
//!
//! The history is free to change. Whatever it becomes, the conversions here must still make one of
//! every checkpoint that a release wrote.

use std::{borrow::Cow, time::Duration};

use minicbor::{Decode, Encode};
use strum::EnumCount;

use crate::{
    history::{
        CgroupHistory, ColdCache, DiskHistory, Ended, EndedLeaks, EndedWorkloads, History, Lineage,
        NumaHistory, Purpose, Rate, Series, SetAsideHistory, Stalls, StartUp, TrafficRates,
    },
    sample::{
        Cgroup, Counter, Disk, Memory, MemoryBreakdown, Paging, Tasks,
        units::{Amount, Bytes, Uptime},
    },
};

#[derive(Encode, Decode)]
#[cbor(map)]
pub struct StoredHistory<'a> {
    #[n(0)]
    at: Uptime,
    #[n(1)]
    memory: Option<Memory>,
    #[n(2)]
    paging: Paging,
    #[n(3)]
    reclaim: StoredRate,
    #[n(4)]
    paging_in: StoredRate,
    #[cbor(n(5), decode_with = "crate::sample::cbor::many")]
    cgroups: Vec<StoredCgroup<'a>>,
    #[cbor(n(6), default, decode_with = "crate::sample::cbor::many")]
    disks: Vec<StoredDisk>,
    #[n(7)]
    tasks: Option<Tasks>,
    #[n(8)]
    threads: Option<StoredSeries<'a>>,
    #[cbor(n(9), default)]
    steal: StoredRate,
    #[n(10)]
    busy_cpus: Option<f32>,
    #[cbor(n(11), default, decode_with = "crate::sample::cbor::few")]
    numa: Vec<StoredNuma<'a>>,
    #[cbor(n(12), default, decode_with = "crate::sample::cbor::padded")]
    set_aside: [Option<StoredSeries<'a>>; Purpose::COUNT],
    #[cbor(n(13), default)]
    largest_total: Bytes,
    #[cbor(n(14), default)]
    interval: Duration,
    #[cbor(n(15), default)]
    swapping_out: StoredRate,
    #[cbor(n(16), default, decode_with = "crate::sample::cbor::few")]
    ended: Vec<StoredEnded>,
}

/// A workload's lineage, its end, how long it lived, its peak, and where it had levelled off.
#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredEnded(
    #[n(0)] u32,
    #[n(1)] Uptime,
    #[n(2)] Duration,
    #[n(3)] Bytes,
    #[n(4)] Option<Bytes>,
);

/// The set of nodes, their memory, and what is held on them.
#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredNuma<'a>(#[n(0)] u64, #[n(1)] Memory, #[n(2)] StoredSeries<'a>);

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredCgroup<'a> {
    #[n(0)]
    last: Cow<'a, Cgroup>,
    #[n(1)]
    own: MemoryBreakdown,
    #[n(2)]
    held: Option<StoredSeries<'a>>,
    #[n(3)]
    subtree_held: Option<StoredSeries<'a>>,
    #[n(4)]
    is_established: bool,
    #[n(5)]
    first_seen: Uptime,
    #[n(6)]
    cold_active: Bytes,
    #[cbor(n(7), decode_with = "crate::sample::cbor::padded")]
    rates: [StoredRate; Counter::COUNT],
    #[cbor(n(8), default)]
    blocked: StoredRate,
    #[n(9)]
    threads: Option<StoredSeries<'a>>,
    #[cbor(n(10), default)]
    memory_stalled: StoredRate,
    #[n(11)]
    start_up: Option<(Uptime, Bytes)>,
    #[cbor(n(12), default)]
    cold_mapped: Bytes,
    #[cbor(n(13), default)]
    dirty: StoredRate,
    #[n(14)]
    subtree_threads: Option<StoredSeries<'a>>,
    /// How many, when the last one ended, its size, and the peak before it.
    #[n(15)]
    ended_leaks: Option<(u8, Uptime, Bytes, Bytes)>,
}

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredDisk {
    #[n(0)]
    last: Disk,
    #[n(1)]
    busy: StoredRate,
    #[n(2)]
    reads: StoredTraffic,
    #[n(3)]
    writes: StoredTraffic,
    #[n(4)]
    ceiling: Option<f32>,
}

/// Requests, queue and bytes.
#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredTraffic(#[n(0)] StoredRate, #[n(1)] StoredRate, #[n(2)] StoredRate);

/// The latest rate, and its means over about 2 s and 15 s.
#[derive(Default, Encode, Decode)]
#[cbor(map)]
struct StoredRate(#[n(0)] f32, #[n(1)] f32, #[n(2)] f32);

/// The second of the latest value, that value, and eight rings of peaks, whose steps are 1 s,
/// 4 s, 16 s and so on. Memory counts in 64 KiB.
#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredSeries<'a>(#[n(0)] u64, #[n(1)] u32, #[n(2)] Cow<'a, [[u32; 40]]>);

impl<'a> From<&'a History> for StoredHistory<'a> {
    fn from(it: &'a History) -> Self {
        let traffic =
            |it: TrafficRates| StoredTraffic(it.requests.into(), it.queue.into(), it.bytes.into());
        let disk = |it: &DiskHistory| StoredDisk {
            last: it.last.clone(),
            busy: it.busy.into(),
            reads: traffic(it.reads),
            writes: traffic(it.writes),
            ceiling: it.ceiling,
        };
        Self {
            at: it.at,
            memory: it.memory,
            paging: it.paging,
            reclaim: it.reclaim.into(),
            paging_in: it.paging_in.into(),
            cgroups: it.cgroups.iter().map(StoredCgroup::from).collect(),
            disks: it.disks.iter().map(disk).collect(),
            tasks: it.tasks,
            numa: it
                .numa
                .iter()
                .map(|it| StoredNuma(it.nodes, it.memory, (&it.held).into()))
                .collect(),
            set_aside: it.set_aside.amounts.each_ref().map(store),
            largest_total: it.set_aside.largest_total,
            interval: it.interval,
            swapping_out: it.swapping_out.into(),
            ended: it
                .ended
                .0
                .iter()
                .map(|it| StoredEnded(it.lineage.0, it.at, it.lived, it.peak, it.settled))
                .collect(),
            threads: store(&it.threads),
            steal: it.steal.into(),
            busy_cpus: it.busy_cpus,
        }
    }
}

impl From<StoredHistory<'_>> for History {
    fn from(it: StoredHistory) -> Self {
        let traffic = |StoredTraffic(requests, queue, bytes)| TrafficRates {
            requests: requests.into(),
            queue: queue.into(),
            bytes: bytes.into(),
        };
        let ended = |StoredEnded(lineage, at, lived, peak, settled)| Ended {
            lineage: Lineage(lineage),
            at,
            lived,
            peak,
            settled,
        };
        let numa = |StoredNuma(nodes, memory, held)| {
            Some(NumaHistory { nodes, memory, held: load(Some(held))? })
        };
        let disk = |it: StoredDisk| DiskHistory {
            last: it.last,
            busy: it.busy.into(),
            reads: traffic(it.reads),
            writes: traffic(it.writes),
            ceiling: it.ceiling,
        };
        Self {
            at: it.at,
            memory: it.memory,
            paging: it.paging,
            reclaim: it.reclaim.into(),
            paging_in: it.paging_in.into(),
            cgroups: it.cgroups.into_iter().map(CgroupHistory::from).collect(),
            disks: it.disks.into_iter().map(disk).collect(),
            tasks: it.tasks,
            threads: load(it.threads),
            steal: it.steal.into(),
            busy_cpus: it.busy_cpus,
            interval: it.interval,
            swapping_out: it.swapping_out.into(),
            ended: EndedWorkloads(it.ended.into_iter().map(ended).collect()),
            numa: it.numa.into_iter().filter_map(numa).collect(),
            set_aside: SetAsideHistory {
                amounts: it.set_aside.map(load),
                largest_total: it.largest_total,
            },
            ..Self::default()
        }
    }
}

impl<'a> From<&'a CgroupHistory> for StoredCgroup<'a> {
    fn from(it: &'a CgroupHistory) -> Self {
        Self {
            last: Cow::Borrowed(&it.last),
            own: it.own,
            held: store(&it.held),
            subtree_held: store(&it.subtree_held),
            subtree_threads: store(&it.subtree_threads),
            is_established: it.is_established,
            first_seen: it.first_seen,
            cold_active: it.cold_cache.active,
            rates: it.stalls.rates.map(StoredRate::from),
            blocked: it.stalls.blocked.into(),
            threads: store(&it.threads),
            memory_stalled: it.stalls.memory.into(),
            start_up: it.start_up.map(|StartUp { ended, took }| (ended, took)),
            cold_mapped: it.cold_cache.mapped,
            ended_leaks: Some(it.ended_leaks)
                .filter(|it| it.count > 0)
                .map(|it| (it.count, it.at, it.size, it.level_before)),
            dirty: it.dirty.into(),
        }
    }
}

impl From<StoredCgroup<'_>> for CgroupHistory {
    fn from(it: StoredCgroup) -> Self {
        Self {
            last: it.last.into_owned(),
            first_seen: it.first_seen,
            own: it.own,
            held: load(it.held),
            subtree_held: load(it.subtree_held),
            threads: load(it.threads),
            subtree_threads: load(it.subtree_threads),
            is_established: it.is_established,
            start_up: it.start_up.map(|(ended, took)| StartUp { ended, took }),
            ended_leaks: it
                .ended_leaks
                .map(|(count, at, size, level_before)| EndedLeaks { count, at, size, level_before })
                .unwrap_or_default(),
            cold_cache: ColdCache { active: it.cold_active, mapped: it.cold_mapped },
            stalls: Stalls {
                rates: it.rates.map(Rate::from),
                blocked: it.blocked.into(),
                memory: it.memory_stalled.into(),
            },
            dirty: it.dirty.into(),
            ..Self::default()
        }
    }
}

impl From<Rate> for StoredRate {
    fn from(Rate { latest, now, lasting }: Rate) -> Self {
        Self(latest, now, lasting)
    }
}

impl From<StoredRate> for Rate {
    fn from(StoredRate(latest, now, lasting): StoredRate) -> Self {
        Self { latest, now, lasting }
    }
}

impl<'a, A: Amount> From<&'a Series<A>> for StoredSeries<'a> {
    fn from(series: &'a Series<A>) -> Self {
        let (second, latest, peaks) = series.as_raw();
        Self(second, latest, Cow::Borrowed(peaks))
    }
}

fn store<A: Amount>(series: &Option<Series<A>>) -> Option<StoredSeries<'_>> {
    series.as_ref().map(StoredSeries::from)
}

fn load<A: Amount>(stored: Option<StoredSeries>) -> Option<Series<A>> {
    let StoredSeries(second, latest, peaks) = stored?;
    Series::from_raw(second, latest, peaks.into_owned())
}
