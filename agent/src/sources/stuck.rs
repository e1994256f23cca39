//! Sums up the waits that have gone on for seconds, and finds where they wait.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{file::Folder, threads::shows_host_pids, worker::Worker};
use crate::{
    sample::{CgroupId, Stuck},
    units::Threads,
};

/// A shorter wait is ordinary.
pub const LONG_WAIT: Duration = Duration::from_secs(5);

/// How many cgroups' wait sites are looked up.
const SITES: usize = 16;

pub struct LongWait {
    pub tid: u32,
    pub cgroup: CgroupId,
    pub age: Duration,
}

pub struct StuckThreads {
    /// `wchan` waits on a task that is stalled in exec.
    worker: Worker<Vec<u32>, FxHashMap<u32, String>>,
    sites: FxHashMap<u32, String>,
    /// Whether thread ids mean the same in procfs.
    can_look_up: bool,
}

impl StuckThreads {
    pub fn new(proc: Arc<Folder>, ids_from_probes: bool) -> Result<Self> {
        let can_look_up = !ids_from_probes || shows_host_pids(&proc);
        let worker = Worker::spawn("wait-sites", move |tids: Vec<u32>| {
            // It reads 0 without the right to trace the thread.
            let site = |tid| proc.read(format!("{tid}/wchan")).ok().filter(|site| site.len() > 1);
            tids.into_iter().filter_map(|tid| Some((tid, site(tid)?))).collect()
        })?;
        Ok(Self { worker, sites: FxHashMap::default(), can_look_up })
    }

    pub fn by_cgroup(&mut self, mut waits: Vec<LongWait>) -> FxHashMap<CgroupId, Stuck> {
        waits.sort_by_key(|wait| std::cmp::Reverse(wait.age));
        let (mut stuck, mut oldest) = (FxHashMap::<_, Stuck>::default(), Vec::new());
        for LongWait { tid, cgroup, age } in waits {
            let entry = stuck.entry(cgroup).or_insert_with(|| {
                oldest.push(tid);
                Stuck { threads: Threads(0), oldest: age, site: self.sites.get(&tid).cloned() }
            });
            entry.threads.0 += 1;
        }
        oldest.truncate(SITES);
        if let Some(sites) =
            self.worker.call(|| Some(oldest).filter(|tids| self.can_look_up && !tids.is_empty()))
        {
            self.sites = sites;
        }
        stuck
    }
}
