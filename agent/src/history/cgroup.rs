//! What is remembered of one cgroup.

use std::{sync::Arc, time::Duration};

use super::{
    cache::{ColdCache, active_under_mglru},
    lineage::Lineage,
    rates::{Horizon, Rate, Weights},
    restart::{EndedLeaks, NodeState},
    series::Series,
    stalls::Stalls,
    window::Window,
};
use crate::sample::{
    Cgroup, Counters, MemoryBreakdown, Role, Workload,
    units::{Bytes, Threads, Uptime},
};

/// A workload that has not grown for this many seconds has finished starting. A guess.
const LEVEL_SECONDS: usize = 20;

/// It counts as not growing while its pace is below this share of its mean pace since its birth,
/// or while it gains less than `LEVEL_SLACK`. Both are guesses.
const LEVEL_PACE: f64 = 0.1;
const LEVEL_SLACK: Bytes = Bytes::mib(1);

/// At this age a workload has finished starting, whether or not it ever levelled off. A guess.
const LONGEST_START: Duration = Duration::from_secs(300);

/// A workload has not gone on growing if its peak has risen by less than this factor. A guess.
const STILL_LEVEL: f64 = 1.15;

/// The rates from `memory.stat` and its like stand for this long after a reading, and then fall
/// to zero. A guess: a cgroup that stalls is read far more often.
const READING_LASTS: Duration = Duration::from_secs(15);

/// Cache is known to be in use once this share of it refaults each second. A guess.
const REFAULTING: f64 = 0.001;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CgroupHistory {
    /// As of the last sample.
    pub last: Cgroup,
    pub first_seen: Uptime,
    /// Its memory outside its children. All zero while `held` is `None`.
    pub own: MemoryBreakdown,
    /// `own.held()` over time; `None` until it is first read. It forgets the start-up once that
    /// has levelled off, so that only later growth counts as a trend.
    pub held: Option<Series>,
    /// For the root, groups of pods and shared limits: what the whole subtree holds over time.
    pub subtree_held: Option<Series>,
    /// Its threads over time, once it has enough to matter. The root has all the others.
    pub threads: Option<Series<Threads>>,
    /// For a `pids.max` that workloads share: the threads of the whole subtree over time.
    pub subtree_threads: Option<Series<Threads>>,
    /// It is past its start-up.
    pub is_established: bool,
    /// `None` unless its whole start-up was seen, and levelled off.
    pub start_up: Option<StartUp>,
    pub ended_leaks: EndedLeaks,
    pub cold_cache: ColdCache,
    pub stalls: Stalls,
    /// Its dirty bytes, smoothed.
    pub dirty: Rate,

    // The rest follows from the last sample, so a checkpoint leaves it out.
    pub lineage: Lineage,
    /// What the counters gained in the last sample.
    pub gained: Counters,
    /// The index of its parent in the history.
    pub parent: Option<usize>,
    /// Its subtree is the cgroups from itself up to this index.
    pub end: usize,
    pub subtree: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartUp {
    pub ended: Uptime,
    pub took: Bytes,
}

/// Sums over a subtree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub memory: MemoryBreakdown,
    /// The cache that is expected to be in use.
    pub hot: Bytes,
    /// The cache that refaults have shown to be in use.
    pub proven_hot: Bytes,
    /// Held memory that is older than the history, and was first read in the last sample.
    pub newly_read: Bytes,
    /// How many workloads are beneath it, a pod counting as one.
    pub workloads: usize,
}

impl CgroupHistory {
    pub fn workload(&self) -> &Arc<Workload> {
        &self.last.info.workload
    }

    pub fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    /// Whether it was made so lately that it may still be starting.
    pub fn is_young(&self, now: Uptime) -> bool {
        now.since(self.last.info.born) < LONGEST_START
    }

    /// When it was made, if the history goes back that far.
    pub fn born(&self) -> Option<Uptime> {
        (self.last.info.born >= self.first_seen).then_some(self.last.info.born)
    }

    /// What it needs when it does not leak: its peak in the earlier part of its life, or if it has
    /// grown much since, what its start-up took. `None` if it has never levelled off.
    pub fn settled(&self, now: Uptime) -> Option<Bytes> {
        let held = self.held.as_ref().filter(|_| self.is_established)?;
        let half_life = now.since(self.first_seen) / 2;
        let earlier =
            held.earlier_peak(Window::all().take_while(|it| it.length() <= half_life).last()?);
        (held.highest() <= earlier * STILL_LEVEL)
            .then_some(earlier)
            .or(self.start_up.map(|it| it.took))
    }

    /// The name of the node's daemon in it. The root's stalls are mostly the kernel's own, so
    /// they say nothing of a daemon that runs there.
    pub fn daemon(&self) -> Option<&str> {
        self.last.daemon.as_deref().filter(|_| !self.is_root())
    }

    /// Whether several workloads are beneath it, and so would share a limit on it.
    pub fn is_shared(&self) -> bool {
        self.last.info.role == Role::PodGroup || self.subtree.workloads > 1
    }

    /// Its memory limit, if that binds its workload alone.
    pub fn private_limit(&self) -> Option<Bytes> {
        self.last.limit.filter(|_| !self.is_shared())
    }

    pub(super) fn record_counters(&mut self, cgroup: &Cgroup, now: Uptime, weights: Weights) {
        self.gained = cgroup.counters.since(&self.last.counters);
        let read_at = |cgroup: &Cgroup| cgroup.detail.map_or(self.first_seen, |it| it.read_at);
        let between_readings = match now.since(read_at(cgroup)) > READING_LASTS {
            true => weights.elapsed,
            false => read_at(cgroup).since(read_at(&self.last)),
        };
        // Most cgroups do not change. Comparing them is cheaper than a clone, which writes to
        // the reference counts and so misses the CPU's cache.
        if self.lineage == Lineage::default()
            || !Arc::ptr_eq(&self.last.info, &cgroup.info)
            || self.last.owner != cgroup.owner
        {
            self.lineage = Lineage::of(cgroup);
            self.last.info = cgroup.info.clone();
        }
        if self.last != *cgroup {
            self.last.clone_from(cgroup);
        }
        if self.own.dirty > Bytes::ZERO || !self.dirty.is_zero() {
            self.dirty.record(self.own.dirty.0 as f64 * weights.elapsed.as_secs_f64(), weights);
        }
        self.stalls.record(&self.gained, between_readings, weights);
    }

    /// Call this before `record_counters`, while `last` is still the previous sample. A series
    /// starts only above `least`. Returns how many threads the series has.
    pub(super) fn record_threads(
        &mut self,
        cgroup: &Cgroup,
        least: Threads,
        now: Uptime,
    ) -> Threads {
        let Some(count) = cgroup.tasks.map(|tasks| tasks.own) else { return Threads::ZERO };
        if self.threads.is_none() && count > least {
            let unread = if cgroup.info.born >= self.first_seen { Threads::ZERO } else { count };
            let before = self.last.tasks.map_or(unread, |tasks| tasks.own);
            self.threads = Some(Series::flat(second_before(now), before));
        }
        self.threads.as_mut().map_or(Threads::ZERO, |threads| {
            threads.record(now, count);
            count
        })
    }

    /// `refaulted` is what it read back in since the last call, and `is_reclaimed` says that
    /// reclaim has been at work on it.
    pub(super) fn record_memory(
        &mut self,
        own: MemoryBreakdown,
        now: Uptime,
        refaulted: Bytes,
        is_reclaimed: bool,
        is_mglru: bool,
        node: NodeState,
    ) {
        let active = if is_mglru { active_under_mglru(&own) } else { own.active };
        let mut before = std::mem::replace(&mut self.own, MemoryBreakdown { active, ..own });
        let evicted = if is_reclaimed { before.cache - own.cache } else { Bytes::ZERO };
        // The pages that are only taken to be active are any of the cache, so any eviction tests them.
        if active > own.active {
            before.active = active + evicted;
        }
        self.cold_cache.record(&before, &self.own, evicted, refaulted);

        if self.held.is_none() {
            // Before its birth it held nothing. The first reading of an older one is no growth.
            let start = if self.born().is_some() { Bytes::ZERO } else { own.held() };
            self.subtree.newly_read += start;
            self.held = Some(Series::flat(second_before(now), start));
        }
        if let Some(held) = &mut self.held {
            match self.ended_leaks.record(held, own.held(), now, node) {
                true => *held = Series::flat(now, own.held()),
                false => held.record(now, own.held()),
            }
        }
        if !self.is_established {
            self.watch_start_up(now);
        }
    }

    fn watch_start_up(&mut self, now: Uptime) {
        let (age, is_seen_whole) = (now.since(self.last.info.born), self.born().is_some());
        self.is_established = !self.is_young(now);
        let is_watched = now.since(self.first_seen).as_secs() > LEVEL_SECONDS as u64;
        let Some(held) = self.held.as_mut().filter(|_| is_watched && !self.is_established) else {
            return;
        };
        let share_of_age = LEVEL_SECONDS as f64 / age.as_secs_f64();
        let slack = LEVEL_SLACK.max(self.own.held() * (LEVEL_PACE * share_of_age));
        let peak = held.recent_peak(0..LEVEL_SECONDS);
        let gain = peak - held.recent_peak(LEVEL_SECONDS..2 * LEVEL_SECONDS);
        if gain > slack {
            // At this pace it would hold more by now, so it was level before it was watched.
            let at_this_pace = gain * (1.0 / share_of_age - 1.0).max(0.0);
            self.is_established = !is_seen_whole && at_this_pace > peak;
            return;
        }
        self.is_established = true;
        self.start_up = is_seen_whole.then_some(StartUp { ended: now, took: peak });
        *held = Series::flat(now, peak);
        // A pod can be level in memory while it leaks threads, and then their series stays.
        if let Some(threads) = &mut self.threads
            && threads.latest() <= threads.recent_peak(LEVEL_SECONDS / 2..LEVEL_SECONDS)
        {
            *threads = Series::flat(now, threads.latest());
        }
    }

    pub(super) fn own_totals(&self) -> Totals {
        let warm = self.own.warm();
        let refaults = self.stalls.paging_in(Horizon::Lasting) > warm.0 as f64 * REFAULTING;
        Totals {
            memory: self.own,
            hot: self.cold_cache.hot(&self.own),
            proven_hot: if refaults { warm } else { Bytes::ZERO },
            ..Totals::default()
        }
    }
}

impl Totals {
    pub(super) fn add(&mut self, other: Self) {
        self.memory = self.memory.plus(other.memory);
        self.hot += other.hot;
        self.proven_hot += other.proven_hot;
        self.newly_read += other.newly_read;
        self.workloads += other.workloads;
    }
}

/// A series that starts a step earlier shows its first value as a rise.
fn second_before(now: Uptime) -> Uptime {
    Uptime(now.0.saturating_sub(1000))
}
