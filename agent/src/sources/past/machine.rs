//! The node as a whole: its capacity, what it uses outside the workloads, and its signs of a stall.

use std::{collections::VecDeque, time::Duration};

use super::{
    entry::{Figure, Millis, Reading},
    lookahead::median,
};
use crate::sample::{
    Memory, MemoryBreakdown,
    units::{Bytes, WallTime},
};

/// `MemAvailable` includes the code that programs run from, which shows as mapped cache. Large
/// mapped files are data that may well be cold, so no more than this counts as in use. It is a
/// guess at the code of a kubelet, a container runtime and a node's services.
const MOST_CODE: Bytes = Bytes::mib(512);

/// The boot time is the wall clock less the uptime, so it moves when the clock is corrected.
const BOOT_TIME_SLACK_SECONDS: u64 = 60;

/// What tells afterwards whether the node stalled. The engine does not see it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Health {
    /// `MemAvailable`, or without that the capacity less what the workloads hold.
    pub available: Option<Bytes>,
    /// Since the last sample.
    pub oom_kills: Option<u64>,
    /// The share of the time between its last two readings in which all tasks waited for memory.
    pub stalled: Option<f64>,
}

#[derive(Default)]
pub struct Machine {
    total: Option<Bytes>,
    available: Option<Bytes>,
    has_new_available: bool,
    mapped: Option<Bytes>,
    shmem: Option<Bytes>,
    /// The last three differences between the node's use and the workloads' sum.
    outside: VecDeque<Bytes>,
    oom_kills: Option<u64>,
    stalled: Option<(Millis, Duration)>,
    booted: Option<WallTime>,
    is_ready: Option<bool>,
    health: Health,
}

/// What a reading reveals.
pub enum News {
    Rebooted(WallTime),
    NotReady(WallTime),
}

impl Machine {
    pub fn new(capacity: Option<Bytes>) -> Self {
        Self { total: capacity, ..Self::default() }
    }

    /// Whether node_exporter has been heard from.
    pub fn has_exporter(&self) -> bool {
        self.available.is_some()
    }

    pub fn read(&mut self, Reading { time, figure }: Reading) -> Option<News> {
        match figure {
            Figure::Total(total) => self.total = Some(total),
            Figure::Available(it) => (self.available, self.has_new_available) = (Some(it), true),
            Figure::Mapped(mapped) => self.mapped = Some(mapped),
            Figure::Shmem(shmem) => self.shmem = Some(shmem),
            Figure::OomKills(kills) => {
                let new = self.oom_kills.replace(kills).map(|before| kills.saturating_sub(before));
                self.health.oom_kills = new.map(|new| new + self.health.oom_kills.unwrap_or(0));
            }
            Figure::Stalled(total) => {
                self.health.stalled = self.stalled.replace((time, total)).map(|(then, before)| {
                    total.saturating_sub(before).div_duration_f64(time.since(then))
                });
            }
            Figure::Booted(booted) => {
                let before = self.booted.replace(booted)?;
                if booted.0 > before.0.saturating_add(BOOT_TIME_SLACK_SECONDS) {
                    self.outside.clear();
                    return Some(News::Rebooted(booted));
                }
            }
            Figure::Ready(is_ready) => {
                // A node that is joining has not been Ready yet.
                let was_ready = self.is_ready.replace(is_ready)?;
                return (was_ready && !is_ready).then(|| News::NotReady(time.wall()));
            }
        }
        None
    }

    /// `None` while the capacity is unknown. The workloads hold `sum`.
    pub fn memory(&mut self, sum: Bytes) -> Option<Memory> {
        let total = self.total?;
        // Once nothing is available, the difference no longer tells what lies outside.
        if std::mem::take(&mut self.has_new_available)
            && let Some(available) = self.available
            && (available > Bytes::ZERO || self.outside.is_empty())
        {
            self.outside.truncate(2);
            self.outside.push_front(total - available - sum);
        }
        // The node and its containers are scraped at different moments, so a container that starts
        // or exits shows in the difference for one reading. The median leaves that out.
        let outside = median(&mut Vec::from(self.outside.clone())).unwrap_or_default();
        let anon = sum + outside;
        let mapped = self.mapped.zip(self.shmem).map(|(mapped, shmem)| mapped - shmem);
        let code = mapped.unwrap_or_default().min(MOST_CODE).min(total - anon);
        let breakdown =
            MemoryBreakdown { anon, cache: code, mapped: code, ..MemoryBreakdown::default() };
        self.health.available = Some(self.available.unwrap_or(total - anon));
        Some(Memory { total, free: total - anon - code, breakdown, ..Memory::default() })
    }

    /// Call it once a sample, after [`Self::memory`].
    pub fn take_health(&mut self) -> Health {
        std::mem::take(&mut self.health)
    }
}
