//! Decides which workloads have series of their own, and keeps their counters.
//!
//! Each gain goes to exactly one row, the workload's or `other`, so no counter ever
//! falls and their sum is the node's.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Activity;
use crate::{
    incidents::Warning,
    sample::{
        Counters, Workload,
        units::{Bytes, Uptime},
    },
};

/// A living workload keeps its series for at least this long.
const TENURE: Duration = Duration::from_secs(15 * 60);

/// A dead one keeps them through the kubelet's longest restart back-off.
const MOURNING: Duration = Duration::from_secs(330);

/// A dead one gives way to a busy one once a scrape has had its last values.
const LAST_SCRAPE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub workload: Arc<Workload>,
    pub counters: Counters,
    pub held: Option<Bytes>,
    pub oldest_request: Option<Duration>,
}

struct Seat {
    row: Row,
    since: Uptime,
    last_seen: Uptime,
    interest: f64,
}

pub struct Exported {
    capacity: usize,
    seats: FxHashMap<String, Seat>,
    /// The counters of living workloads that lost their series, should they return.
    resting: FxHashMap<String, Counters>,
    other: Option<Row>,
}

impl Exported {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, seats: FxHashMap::default(), resting: FxHashMap::default(), other: None }
    }

    pub fn update(
        &mut self,
        workloads: &[Activity],
        warnings: &[Warning],
        now: Uptime,
    ) -> Vec<Row> {
        self.choose(workloads, warnings, now);
        for row in self.seats.values_mut().map(|seat| &mut seat.row).chain(&mut self.other) {
            (row.held, row.oldest_request) = (None, None);
        }
        for activity in workloads {
            let row = match self.seats.get_mut(&activity.workload.cgroup) {
                Some(seat) => {
                    seat.row.workload = activity.workload.clone();
                    &mut seat.row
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
        let mut rows: Vec<_> = self.seats.values().map(|seat| seat.row.clone()).collect();
        rows.sort_by(|a, b| a.workload.cmp(&b.workload));
        rows.extend(self.other.clone());
        rows
    }

    fn choose(&mut self, workloads: &[Activity], warnings: &[Warning], now: Uptime) {
        let mut waiting = Vec::new();
        for activity in workloads {
            let interest = if activity.is_blamed(warnings) { f64::MAX } else { activity.interest };
            match self.seats.get_mut(&activity.workload.cgroup) {
                Some(seat) => (seat.last_seen, seat.interest) = (now, interest),
                None if interest > 0.0 || !activity.is_minor => waiting.push((interest, activity)),
                None => {}
            }
        }
        self.seats.retain(|_, seat| now.since(seat.last_seen) < MOURNING);
        if !self.resting.is_empty() {
            let living: FxHashSet<_> =
                workloads.iter().map(|activity| &activity.workload.cgroup).collect();
            self.resting.retain(|name, _| living.contains(name));
        }

        // Tenure would let idle workloads lock out the next one that stalls. So
        // where not all fit, the idle get only half of the seats.
        let all_fit = self.seats.len() + waiting.len() <= self.capacity;
        waiting.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.held.cmp(&a.1.held)));
        for (interest, activity) in waiting {
            let open = if interest > 0.0 || all_fit { self.capacity } else { self.capacity / 2 };
            if self.seats.len() >= open
                && !(interest > 0.0 && self.evict_below(interest / 2.0, now))
            {
                break;
            }
            let name = &activity.workload.cgroup;
            let row =
                Row { counters: self.resting.remove(name).unwrap_or_default(), ..Row::default() };
            self.seats.insert(name.clone(), Seat { row, since: now, last_seen: now, interest });
        }
    }

    /// Frees the seat of the least interest, if that is below `interest`.
    fn evict_below(&mut self, interest: f64, now: Uptime) -> bool {
        let claim = |seat: &Seat| match now.since(seat.last_seen) {
            dead if dead >= LAST_SCRAPE => Some(-1.0),
            _ => (now.since(seat.since) >= TENURE).then_some(seat.interest),
        };
        let claims = self.seats.iter().filter_map(|(name, seat)| Some((claim(seat)?, name)));
        let weakest =
            claims.filter(|(claim, _)| *claim < interest).min_by(|a, b| a.0.total_cmp(&b.0));
        let Some(name) = weakest.map(|(_, name)| name.clone()) else { return false };
        let counters = self.seats.remove(&name).map(|seat| seat.row.counters);
        self.resting.insert(name, counters.unwrap_or_default());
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
    fn a_dead_workload_expires() {
        let mut exported = Exported::new(4);
        exported.update(&[activity(0, 5)], &[], Uptime(0));
        assert_eq!(names(&exported.update(&[], &[], Uptime::from_secs(300))), ["/0"]);
        assert!(exported.update(&[], &[], Uptime::from_secs(400)).is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn series_are_bounded_keep_their_tenure_and_lose_nothing(
            ticks in prop::collection::vec(prop::collection::vec(prop_oneof![Just(0), 0..1000u64], 12), 1..30)
        ) {
            let mut exported = Exported::new(5);
            let mut last = FxHashMap::<String, u64>::default();
            let mut seated = FxHashMap::<String, u64>::default();
            for (tick, stalls) in (0..).zip(&ticks) {
                let workloads: Vec<_> = (0..).zip(stalls).map(|(number, &stall)| activity(number, stall)).collect();
                let rows = exported.update(&workloads, &[], Uptime::from_secs(tick * 300));
                prop_assert!(rows.len() <= 6);
                for (name, since) in seated.extract_if(|name, _| !names(&rows).contains(&name.as_str())) {
                    prop_assert!(tick - since >= 3, "{name} left early");
                }
                for row in rows {
                    let value = row.counters.get(Counter::WaitIo).unwrap();
                    prop_assert!(last.insert(row.workload.cgroup.clone(), value) <= Some(value));
                    seated.entry(row.workload.cgroup.clone()).or_insert(tick);
                }
            }
            prop_assert_eq!(last.values().sum::<u64>(), ticks.iter().flatten().sum::<u64>());
        }
    }
}
