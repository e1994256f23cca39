//! What is remembered of one cgroup.

use std::time::Duration;

use minicbor::{Decode, Encode};

use super::{
    rates::{Horizon, Rate, Weights},
    series::Series,
};
use crate::sample::{
    Cgroup, Counter, Counters, MemoryBreakdown, Role, Sample, Workload,
    units::{Bytes, Threads, Uptime},
};

/// A workload that has not grown for this long has finished starting.
const LEVEL_SECONDS: usize = 20;

/// After this long it counts as established, whether or not it ever levelled off.
const LONGEST_START: Duration = Duration::from_secs(300);

/// For each byte of warm cache that reclaim took without a refault, this many more
/// are taken to be cold as well.
const COLD_PER_PROOF: f64 = 4.0;

/// A reading of the seldom-read counters says nothing about the time after this.
const READING_LASTS: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct CgroupHistory {
    /// As of the last sample.
    #[n(0)]
    pub cgroup: Cgroup,
    /// What it holds outside its children. Zero until it is first read.
    #[n(1)]
    pub own: MemoryBreakdown,
    /// `own.held()` over time. Its start-up is forgotten once it has levelled off.
    #[n(2)]
    pub held: Option<Series>,
    /// For the root and for groups of pods: what the whole subtree holds over time.
    #[n(3)]
    pub subtree_held: Option<Series>,
    /// It is past its start-up.
    #[n(4)]
    pub established: bool,
    #[n(5)]
    pub(super) first_seen: Uptime,
    /// Active cache that reclaim took and that nobody asked for again.
    #[n(6)]
    pub(super) proven_cold: Bytes,
    #[cbor(n(7), decode_with = "crate::sample::cbor::padded")]
    pub(super) rates: [Rate; Counter::COUNT],
    /// The share of time in which it has a thread in D state, as far as a sum tells.
    #[cbor(n(8), default)]
    pub blocked: Rate,
    /// Kept only once it has enough threads to matter.
    #[n(9)]
    pub threads: Option<Series<Threads>>,
    /// The share of time in which it waits for memory. Like `blocked` it is capped in
    /// each sample, so that a hiccup of many threads does not pass for a long stall.
    #[cbor(n(10), default)]
    pub memory_stalled: Rate,
    /// When it levelled off, and what it had taken by then.
    #[n(11)]
    pub start_up: Option<(Uptime, Bytes)>,
    /// As `proven_cold`, for mapped cache.
    #[cbor(n(12), default)]
    pub(super) proven_cold_mapped: Bytes,
    /// Its dirty bytes, smoothed.
    #[cbor(n(13), default)]
    pub dirty: Rate,

    // The rest follows from the last sample.
    /// What the counters gained in it.
    #[cbor(skip)]
    pub gained: Counters,
    #[cbor(skip)]
    pub parent: Option<usize>,
    /// Its subtree is the parts from itself up to this index.
    #[cbor(skip)]
    pub end: usize,
    #[cbor(skip)]
    pub subtree: Totals,
}

/// Sums over a subtree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub breakdown: MemoryBreakdown,
    /// The cache that is expected to be in use.
    pub hot: Bytes,
    /// The cache that refaults have shown to be in use.
    pub proven_hot: Bytes,
}

impl CgroupHistory {
    pub fn workload(&self) -> &std::sync::Arc<Workload> {
        &self.cgroup.info.workload
    }

    pub fn rate(&self, counter: Counter, horizon: Horizon) -> f64 {
        self.rates[counter as usize].over(horizon)
    }

    /// Bytes a second that it had to read back in. Major faults cover swap, and
    /// kernels that count no refaults.
    pub fn paging_in(&self, horizon: Horizon) -> f64 {
        self.rate(Counter::RefaultedBytes, horizon)
            .max(self.rate(Counter::MajorFaults, horizon) * 4096.0)
    }

    /// Reading back less than this explains no stall: a slow disk still does 32 reads a second.
    pub fn is_paging_in(&self) -> bool {
        self.paging_in(Horizon::Now) >= Bytes::kib(128).0 as f64
    }

    /// Whether all its rates are zero.
    pub fn is_idle(&self) -> bool {
        self.rates.iter().chain([&self.blocked, &self.memory_stalled]).all(|rate| rate.is_zero())
    }

    /// The name of the node's daemon in it. The root's stalls are mostly the kernel's
    /// own, so they say nothing of a daemon that runs there.
    pub fn daemon(&self) -> Option<&str> {
        self.cgroup.daemon.as_deref().filter(|_| self.parent.is_some())
    }

    /// Whether its limit is its workload's alone.
    pub fn has_private_limit(&self) -> bool {
        self.cgroup.limit.is_some() && self.cgroup.info.role != Role::PodGroup
    }

    pub(super) fn count(&mut self, cgroup: &Cgroup, now: Uptime, weights: Weights) {
        self.gained = cgroup.counters.since(&self.cgroup.counters);
        let read_at =
            |cgroup: &Cgroup| cgroup.detail.map_or(self.first_seen, |detail| detail.read_at);
        let between_readings = read_at(cgroup).since(read_at(&self.cgroup));
        let reading_is_old = now.since(read_at(cgroup)) > READING_LASTS;
        // Comparing looks only at pointers, where a clone would write to what they point at.
        if self.cgroup != *cgroup {
            self.cgroup.clone_from(cgroup);
        }
        if self.own.dirty > Bytes::ZERO || !self.dirty.is_zero() {
            self.dirty.record(self.own.dirty.0 as f64 * weights.elapsed.as_secs_f64(), weights);
        }
        if self.gained.is_zero() && self.is_idle() {
            return;
        }
        for (counter, rate) in Counter::ALL.into_iter().zip(&mut self.rates) {
            let gain = self.gained.get(counter).unwrap_or(0) as f64 / counter.steps_per_unit();
            let seldom = counter.is_read_seldom() && !reading_is_old;
            rate.measure(gain, if seldom { between_readings } else { weights.elapsed });
            rate.advance(weights);
        }
        let waited: f64 = Counter::WAITS
            .iter()
            .map(|&counter| self.gained.get(counter).unwrap_or(0) as f64 / 1e6)
            .sum();
        self.blocked.record(waited.min(weights.elapsed.as_secs_f64()), weights);

        let latest = |counter| self.rates[counter as usize].latest();
        // Without PSI the kernel does not mark a wait for a refault. Its company does.
        let unmarked = if self.is_paging_in() {
            latest(Counter::WaitIo) + latest(Counter::WaitUnknown)
        } else {
            0.0
        };
        // The measures overlap, so the largest counts and not their sum.
        let reclaim = latest(Counter::ReclaimNode) + latest(Counter::ReclaimLimit);
        let stalled = (latest(Counter::WaitMemory) + unmarked)
            .max(reclaim)
            .max(latest(Counter::PressureMemory));
        self.memory_stalled.record(stalled.min(1.0) * weights.elapsed.as_secs_f64(), weights);
    }

    /// Call before `count`.
    pub(super) fn count_threads(&mut self, cgroup: &Cgroup, sample: &Sample) {
        let Some((count, limit)) = cgroup.tasks.zip(sample.tasks.and_then(|tasks| tasks.limit))
        else {
            return;
        };
        if self.threads.is_none() && count.own.0 > limit.0 / 200 {
            let unseen = if cgroup.info.born >= self.first_seen { Threads(0) } else { count.own };
            let before = self.cgroup.tasks.map_or(unseen, |before| before.own);
            self.threads = Some(Series::flat(Uptime(sample.at.0.saturating_sub(1000)), before));
        }
        if let Some(threads) = &mut self.threads {
            threads.record(sample.at, count.own);
        }
    }

    /// `refaulted` is what it read back in since the last call, and `squeezed` says
    /// that reclaim has been at work on it.
    pub(super) fn hold(
        &mut self,
        own: MemoryBreakdown,
        now: Uptime,
        refaulted: Bytes,
        squeezed: bool,
    ) {
        let before = std::mem::replace(&mut self.own, own);
        let evicted = if squeezed { before.cache - own.cache } else { Bytes::ZERO };
        let (active, mapped) =
            ((before.active - own.active).min(evicted), (before.mapped - own.mapped).min(evicted));
        let disproof = refaulted * COLD_PER_PROOF;
        // A reader keeps refilling its cache, and what it reads next is no hotter than
        // what it read before. What a program newly maps is another matter.
        self.proven_cold = (self.proven_cold + active - disproof).min(own.active);
        self.proven_cold_mapped =
            self.proven_cold_mapped + mapped - (own.mapped - before.mapped) - disproof;

        // Before its birth it held nothing. What an older one held is not known.
        let age = now.since(self.cgroup.info.born);
        let was_born_in_sight = self.cgroup.info.born >= self.first_seen;
        let start = if was_born_in_sight { Bytes::ZERO } else { own.held() };
        let held = self
            .held
            .get_or_insert_with(|| Series::flat(Uptime(now.0.saturating_sub(1000)), start));
        held.record(now, own.held());

        if self.established || age >= LONGEST_START {
            self.established = true;
        } else if now.since(self.first_seen).as_secs() > LEVEL_SECONDS as u64 {
            // Level means a tenth of the pace at which it has grown so far.
            let slack =
                Bytes::mib(1).max(own.held() * (0.1 * LEVEL_SECONDS as f64 / age.as_secs_f64()));
            let peak = held.recent_peak(0..LEVEL_SECONDS);
            if peak <= held.recent_peak(LEVEL_SECONDS..2 * LEVEL_SECONDS) + slack {
                self.established = true;
                self.start_up = was_born_in_sight.then_some((now, peak));
                *held = Series::flat(now, peak);
                // A pod can be level in memory while it leaks threads.
                if let Some(threads) = self.threads.as_mut().filter(|threads| {
                    threads.latest() <= threads.recent_peak(LEVEL_SECONDS / 2..LEVEL_SECONDS)
                }) {
                    *threads = Series::flat(now, threads.latest());
                }
            }
        }
    }

    pub(super) fn own_totals(&self) -> Totals {
        let warm = self.own.warm();
        let active = self.own.active - self.proven_cold * COLD_PER_PROOF;
        let mapped = self.own.mapped - self.proven_cold_mapped * COLD_PER_PROOF;
        let refaults = self.paging_in(Horizon::Lasting) > warm.0 as f64 / 1000.0;
        Totals {
            breakdown: self.own,
            hot: active.max(mapped).min(self.own.cache),
            proven_hot: if refaults { warm } else { Bytes::ZERO },
        }
    }
}

impl Totals {
    pub(super) fn add(&mut self, other: Self) {
        self.breakdown = self.breakdown.plus(other.breakdown);
        self.hot += other.hot;
        self.proven_hot += other.proven_hot;
    }
}
