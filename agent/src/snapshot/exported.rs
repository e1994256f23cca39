//! Decides which workloads have series of their own, and keeps their counters.
//!
//! Each gain goes to exactly one row, the workload's or `other`, so no counter ever
//! falls and their sum is the node's.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{warning::Warning, workloads::Activity};
use crate::sample::{
    Counters, Workload,
    units::{Bytes, Uptime},
};

/// A running workload keeps its series for at least this long, so that rates over them work.
/// A guess.
const LEAST_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// One that has exited keeps them through the kubelet's longest restart back-off, of 5 minutes.
const KEPT_AFTER_EXIT: Duration = Duration::from_secs(330);

/// One that has exited gives way to a busy one once a scrape every 60 s has had its last values.
const LAST_SCRAPE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub workload: Arc<Workload>,
    pub counters: Counters,
    pub held: Option<Bytes>,
    pub oldest_request: Option<Duration>,
}

struct Slot {
    row: Row,
    since: Uptime,
    last_seen: Uptime,
    interest: f64,
}

pub struct Exported {
    capacity: usize,
    slots: FxHashMap<String, Slot>,
    /// The counters of running workloads that lost their series, should they return.
    suspended: FxHashMap<String, Counters>,
    other: Option<Row>,
}

impl Exported {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, slots: FxHashMap::default(), suspended: FxHashMap::default(), other: None }
    }

    pub fn update(
        &mut self,
        workloads: &[Activity],
        warnings: &[Warning],
        now: Uptime,
    ) -> Vec<Row> {
        self.choose(workloads, warnings, now);
        for row in self.slots.values_mut().map(|slot| &mut slot.row).chain(&mut self.other) {
            (row.held, row.oldest_request) = (None, None);
        }
        for activity in workloads {
            let row = match self.slots.get_mut(&activity.workload.cgroup) {
                Some(slot) => {
                    slot.row.workload = activity.workload.clone();
                    &mut slot.row
                }
                None if activity.is_minor && activity.gained.is_zero() && self.other.is_none() => {
                    continue;
                }
                None => self.other.get_or_insert_with(|| Row {
                    workload: Arc::new(Workload::at_path("other")),
                    ..Row::default()
                }),
            };
            row.counters.add_all(&activity.gained);
            row.oldest_request = row.oldest_request.max(activity.oldest_request);
            if let Some(held) = activity.held {
                *row.held.get_or_insert_default() += held;
            }
        }
        let mut rows: Vec<_> = self.slots.values().map(|slot| slot.row.clone()).collect();
        rows.sort_by(|a, b| a.workload.cmp(&b.workload));
        rows.extend(self.other.clone());
        rows
    }

    fn choose(&mut self, workloads: &[Activity], warnings: &[Warning], now: Uptime) {
        let mut candidates = Vec::new();
        for activity in workloads {
            let interest = if activity.is_blamed(warnings) { f64::MAX } else { activity.interest };
            match self.slots.get_mut(&activity.workload.cgroup) {
                Some(slot) => (slot.last_seen, slot.interest) = (now, interest),
                None if interest > 0.0 || !activity.is_minor => {
                    candidates.push((interest, activity))
                }
                None => {}
            }
        }
        self.slots.retain(|_, slot| now.since(slot.last_seen) < KEPT_AFTER_EXIT);
        if !self.suspended.is_empty() {
            let running: FxHashSet<_> =
                workloads.iter().map(|activity| &activity.workload.cgroup).collect();
            self.suspended.retain(|name, _| running.contains(name));
        }

        // Series are kept for a while, so idle workloads could lock out the next one that
        // stalls. Where not all fit, the idle get only half of the slots.
        let all_fit = self.slots.len() + candidates.len() <= self.capacity;
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.held.cmp(&a.1.held)));
        for (interest, activity) in candidates {
            let open = if interest > 0.0 || all_fit { self.capacity } else { self.capacity / 2 };
            if self.slots.len() >= open
                && !(interest > 0.0 && self.evict_below(interest / 2.0, now))
            {
                break;
            }
            let name = &activity.workload.cgroup;
            let row =
                Row { counters: self.suspended.remove(name).unwrap_or_default(), ..Row::default() };
            self.slots.insert(name.clone(), Slot { row, since: now, last_seen: now, interest });
        }
    }

    /// Frees the slot of the least interest, if that is below `interest`.
    fn evict_below(&mut self, interest: f64, now: Uptime) -> bool {
        let rank = |slot: &Slot| match now.since(slot.last_seen) {
            gone if gone >= LAST_SCRAPE => Some(-1.0),
            _ => (now.since(slot.since) >= LEAST_LIFETIME).then_some(slot.interest),
        };
        let ranks = self.slots.iter().filter_map(|(name, slot)| Some((rank(slot)?, name)));
        let weakest = ranks.filter(|(rank, _)| *rank < interest).min_by(|a, b| a.0.total_cmp(&b.0));
        let Some(name) = weakest.map(|(_, name)| name.clone()) else { return false };
        let counters = self.slots.remove(&name).map(|slot| slot.row.counters);
        self.suspended.insert(name, counters.unwrap_or_default());
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sample::Counter;

    fn activity(number: usize, stalled_micros: u64) -> Activity {
        let mut activity = Activity::default();
        activity.workload = Arc::new(Workload::at_path(&format!("/{number}")));
        activity.gained.add(Counter::WaitIo, stalled_micros);
        activity.interest = stalled_micros as f64;
        activity
    }

    fn names(rows: &[Row]) -> Vec<&str> {
        rows.iter().map(|row| row.workload.cgroup.as_str()).collect()
    }

    #[test]
    fn a_workload_that_starts_to_stall_gets_series_at_once() {
        let mut exported = Exported::new(4);
        let mut workloads: Vec<_> = (0..9).map(|number| activity(number, 0)).collect();
        assert_eq!(names(&exported.update(&workloads, &[], Uptime(0))), ["/0", "/1", "other"]);
        workloads[7] = activity(7, 5);
        assert_eq!(
            names(&exported.update(&workloads, &[], Uptime(1000))),
            ["/0", "/1", "/7", "other"]
        );
    }

    #[test]
    fn an_exited_workload_expires() {
        let mut exported = Exported::new(4);
        exported.update(&[activity(0, 5)], &[], Uptime(0));
        assert_eq!(names(&exported.update(&[], &[], Uptime::from_secs(300))), ["/0"]);
        assert!(exported.update(&[], &[], Uptime::from_secs(400)).is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn series_are_bounded_last_long_enough_and_lose_nothing(
            ticks in prop::collection::vec(prop::collection::vec(prop_oneof![Just(0), 0..1000u64], 12), 1..30)
        ) {
            let mut exported = Exported::new(5);
            let mut last = FxHashMap::<String, u64>::default();
            let mut exported_since = FxHashMap::<String, u64>::default();
            for (tick, stalls) in (0..).zip(&ticks) {
                let workloads: Vec<_> = (0..).zip(stalls).map(|(number, &stall)| activity(number, stall)).collect();
                let rows = exported.update(&workloads, &[], Uptime::from_secs(tick * 300));
                prop_assert!(rows.len() <= 6);
                for (name, since) in exported_since.extract_if(|name, _| !names(&rows).contains(&name.as_str())) {
                    prop_assert!(tick - since >= 3, "{name} left early");
                }
                for row in rows {
                    let value = row.counters.get(Counter::WaitIo).unwrap();
                    prop_assert!(last.insert(row.workload.cgroup.clone(), value) <= Some(value));
                    exported_since.entry(row.workload.cgroup.clone()).or_insert(tick);
                }
            }
            prop_assert_eq!(last.values().sum::<u64>(), ticks.iter().flatten().sum::<u64>());
        }
    }
}
