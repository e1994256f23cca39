//! How much memory a workload may be expected to take, by its request and by others like it.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::pool::Precedent;
use crate::{
    history::{CgroupHistory, History, LONGEST_JOB, Lineage},
    sample::units::Bytes,
};

pub struct Precedents<'a> {
    history: &'a History,
    capacity: Bytes,
    /// The most that a running workload of each lineage needs.
    running: OnceCell<FxHashMap<Lineage, Bytes>>,
}

impl<'a> Precedents<'a> {
    pub fn new(history: &'a History, capacity: Bytes) -> Self {
        Self { history, capacity, running: OnceCell::new() }
    }

    pub fn of(&self, cgroup: &CgroupHistory) -> Precedent<Bytes> {
        if cgroup.last.info.role.is_group() {
            return Precedent::default();
        }
        let (ended, now) = (&self.history.ended, self.history.at);
        let (age, earlier) = (now.since(cgroup.last.info.born), ended.of(cgroup.lineage, now));
        let is_new = age <= LONGEST_JOB;
        // Once a workload has been seen level, that tells more than a sibling's size or a request.
        let has_no_level =
            !cgroup.is_established || (cgroup.born().is_some() && cgroup.start_up.is_none());
        let is_starting = is_new && has_no_level;
        let siblings = is_starting.then(|| self.running().get(&cgroup.lineage).copied()).flatten();
        let leaked = earlier.map(|it| it.peak - it.settled.unwrap_or_default()).unwrap_or_default();
        let before_its_leak =
            (cgroup.ended_leaks.count > 0).then_some(cgroup.ended_leaks.level_before);
        Precedent {
            request: cgroup.last.request.filter(|_| is_starting),
            usual: siblings.max(earlier.and_then(|it| it.settled)).max(before_its_leak),
            job: is_new.then(|| ended.job_size(age, now, self.capacity)).flatten(),
            leaked: leaked.max(cgroup.ended_leaks.size),
        }
    }

    fn running(&self) -> &FxHashMap<Lineage, Bytes> {
        self.running.get_or_init(|| {
            let mut most = FxHashMap::<_, Bytes>::default();
            for cgroup in self.history.cgroups.iter().filter(|it| !it.last.info.role.is_group()) {
                if let Some(settled) = cgroup.settled(self.history.at) {
                    let most = most.entry(cgroup.lineage).or_default();
                    *most = settled.max(*most);
                }
            }
            most
        })
    }
}
