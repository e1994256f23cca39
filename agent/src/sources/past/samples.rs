//! Keeps one sample up to date with the rows of each step. The root comes first, and then each
//! workload as its child, the oldest first.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::entry::{Millis, Row, Subject};
use crate::sample::{
    Cgroup, CgroupId, CgroupInfo, Detail, MemoryBreakdown, Role, Sample, Workload,
    units::{Bytes, Uptime},
};

/// The uptime of the first sample, at which its workloads are long past their start-up.
const FIRST_UPTIME: Uptime = Uptime::from_secs(86_400);

/// A workload that holds less than this share of what it held before a gap has restarted in it.
/// A guess.
const RESTARTED: f64 = 0.5;

/// What is known of the rows of a workload in the sample.
pub struct Series {
    pub subject: Arc<Subject>,
    pub last_row: Millis,
    /// The usual time between two of its rows.
    pub pace: Option<Duration>,
    /// It is known to run at least until then.
    runs_until: Millis,
}

pub struct Samples {
    pub sample: Sample,
    /// One for each cgroup after the root.
    series: Vec<Series>,
    places: FxHashMap<u64, usize>,
    /// The time of the first sample of this boot.
    start: Option<Millis>,
    last_id: u64,
}

impl Samples {
    pub fn new(node: &str) -> Self {
        let workload = Workload::at_path("/").into();
        let info = CgroupInfo { workload, role: Role::Group, ..CgroupInfo::default() };
        let root = Cgroup { info: info.into(), ..Cgroup::default() };
        let sample = Sample { node: Some(node.into()), cgroups: vec![root], ..Sample::default() };
        Self { sample, series: Vec::new(), places: FxHashMap::default(), start: None, last_id: 0 }
    }

    pub fn reboot(&mut self) {
        self.retain(|_, _| false);
        self.start = None;
    }

    /// Whether a workload of the last sample has a row among these, perhaps after a restart.
    pub fn has_any_of(&self, rows: &[Row]) -> bool {
        let is_known =
            |row: &Row| self.series.iter().any(|it| it.subject.workload == row.subject.workload);
        rows.iter().any(is_known)
    }

    /// Drops the workloads that `rows`, the first after a gap, show to have restarted.
    pub fn drop_restarted(&mut self, rows: &[Row]) {
        let held: FxHashMap<_, _> = rows.iter().map(|row| (row.subject.key, row.held)).collect();
        self.retain(|series, cgroup| {
            let now = held.get(&series.subject.key).filter(|_| !series.subject.is_one_run);
            now.is_none_or(|now| Some(*now) >= cgroup.usage.map(|before| before * RESTARTED))
        });
    }

    /// Adds to `gaps` the time since each known workload's row before.
    pub fn record(
        &mut self,
        rows: &[Row],
        now: Millis,
        is_after_gap: bool,
        gaps: &mut Vec<Duration>,
    ) {
        let mut new = Vec::new();
        for row in rows {
            let Some(&place) = self.places.get(&row.subject.key) else {
                new.push(row);
                continue;
            };
            let series = &mut self.series[place];
            let gap = *gaps.push_mut(row.time.since(series.last_row));
            // One missed scrape hardly moves it.
            let pace = series.pace.map_or(gap, |pace| gap.min(pace.mul_f64(1.25)));
            series.pace = if is_after_gap { series.pace } else { Some(pace) };
            self.update(place, row, now);
        }
        // A file and a server list the same workloads in different orders.
        new.sort_by_key(|row| &row.subject.workload.cgroup);
        let born = self.start.map_or(Uptime(0), |start| uptime(start, now));
        for row in new {
            self.last_id += 1;
            let (id, workload) = (CgroupId(self.last_id), row.subject.workload.clone());
            let info = CgroupInfo { id, depth: 1, workload, role: Role::Plain, born };
            self.sample.cgroups.push(Cgroup { info: info.into(), ..Cgroup::default() });
            self.places.insert(row.subject.key, self.series.len());
            let subject = Arc::default();
            self.series.push(Series { subject, last_row: now, pace: None, runs_until: now });
            self.update(self.series.len() - 1, row, now);
        }
    }

    fn update(&mut self, place: usize, row: &Row, now: Millis) {
        let (series, cgroup) = (&mut self.series[place], &mut self.sample.cgroups[place + 1]);
        if !Arc::ptr_eq(&series.subject, &row.subject) {
            series.subject = row.subject.clone();
            (cgroup.request, cgroup.owner) = (row.subject.request, row.subject.owner.clone());
        }
        (series.last_row, series.runs_until) = (row.time, now);
        let own = MemoryBreakdown { anon: row.held, ..MemoryBreakdown::default() };
        let read_at = uptime(self.start.unwrap_or(now), now);
        cgroup.detail = Some(Detail { read_at, own, is_estimate: false });
        (cgroup.usage, cgroup.limit) = (Some(row.held), row.limit);
    }

    /// A workload with no row in this step keeps its last figure until the time that `returns`
    /// gives for it, and is dropped if there is none.
    pub fn drop_gone(&mut self, now: Millis, returns: impl Fn(&Series) -> Option<Millis>) {
        for series in self.series.iter_mut().filter(|series| series.runs_until < now) {
            series.runs_until = returns(series).unwrap_or_default();
        }
        if self.series.iter().any(|series| series.runs_until < now) {
            self.retain(|series, _| series.runs_until >= now);
        }
    }

    fn retain(&mut self, keep: impl Fn(&Series, &Cgroup) -> bool) {
        let all = self.series.drain(..).zip(self.sample.cgroups.drain(1..));
        let (series, cgroups): (_, Vec<_>) = all.filter(|(it, cgroup)| keep(it, cgroup)).unzip();
        self.series = series;
        self.sample.cgroups.extend(cgroups);
        self.places = self.series.iter().map(|series| series.subject.key).zip(0..).collect();
    }

    pub fn sum(&self) -> Bytes {
        self.sample.cgroups.iter().filter_map(|cgroup| cgroup.usage).sum()
    }

    pub fn set_time(&mut self, now: Millis) {
        self.sample.at = uptime(*self.start.get_or_insert(now), now);
        self.sample.wall = now.wall();
    }
}

fn uptime(start: Millis, now: Millis) -> Uptime {
    Uptime(FIRST_UPTIME.0 + now.0.saturating_sub(start.0))
}
