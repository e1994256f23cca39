//! Sums up the waits that have gone on for seconds, and finds where they wait.

use std::{fs::File, sync::Arc};

use anyhow::Result;
use foreshock_ebpf::Stack;
use rustc_hash::FxHashMap;

use super::{
    file::Directory, long_wait::LongWait, symbols::Symbols, threads::shows_host_pids,
    worker::Worker,
};
use crate::sample::{CgroupId, Stuck, units::Threads};

/// For how many threads a tick the kernel function that they wait in is looked up. A guess.
const LOOKUPS: usize = 64;

/// That function cannot be told for every thread, so this many of a cgroup's longest waiting
/// threads are tried. A guess.
const TRIES: u64 = 4;

/// The kernel function that a thread waits in, and the thread's name.
struct Place {
    site: Option<String>,
    process: Option<String>,
}

type Lookup = (Vec<u32>, Vec<Option<Stack>>);

pub struct StuckThreads {
    /// `wchan` waits on a task that is stalled in exec.
    worker: Worker<Lookup, Vec<(u32, Place)>>,
    /// By thread, for as long as its wait lasts.
    places: FxHashMap<u32, Place>,
}

impl StuckThreads {
    pub fn new(proc: Arc<Directory>, ids_from_probes: bool, symbols: Option<File>) -> Result<Self> {
        let same_ids = !ids_from_probes || shows_host_pids(&proc);
        let mut symbols = symbols.map(Symbols::new);
        let worker = Worker::spawn("wait-sites", move |(tids, stacks): Lookup| {
            let sites = symbols.as_mut().map(|symbols| symbols.wait_sites(&stacks));
            let place = |(tid, site): (u32, Option<String>)| {
                let read = |file| same_ids.then(|| proc.text(format!("{tid}/{file}")))?;
                // It reads 0 without the right to trace the thread.
                let site = site.or_else(|| read("wchan").filter(|site| site.len() > 1));
                (tid, Place { site, process: read("comm").map(|name| name.trim_end().to_owned()) })
            };
            let sites = sites.into_iter().flatten().chain(std::iter::repeat(None));
            tids.into_iter().zip(sites).map(place).collect()
        })?;
        Ok(Self { worker, places: FxHashMap::default() })
    }

    pub fn by_cgroup(
        &mut self,
        mut waits: Vec<LongWait>,
        stack: impl Fn(u32) -> Option<Stack>,
    ) -> FxHashMap<CgroupId, Stuck> {
        waits.sort_by_key(|wait| (std::cmp::Reverse(wait.age), wait.tid));
        let mut known = std::mem::take(&mut self.places);
        let (mut stuck, mut unknown) = (FxHashMap::<_, Stuck>::default(), Vec::new());
        for LongWait { tid, cgroup, age } in waits {
            let entry = stuck.entry(cgroup).or_insert(Stuck { oldest: age, ..Stuck::default() });
            entry.threads.0 += 1;
            if entry.site.is_some() || entry.threads > Threads(TRIES) {
                continue;
            }
            let Some(place) = known.remove(&tid) else {
                unknown.push(tid);
                continue;
            };
            if place.site.is_some() || entry.process.is_none() {
                (entry.site, entry.process) = (place.site.clone(), place.process.clone());
            }
            self.places.insert(tid, place);
        }
        unknown.truncate(LOOKUPS);
        let lookup = || {
            let stacks = unknown.iter().copied().map(stack).collect();
            (!unknown.is_empty()).then_some((unknown, stacks))
        };
        self.places.extend(self.worker.call(lookup).unwrap_or_default());
        stuck
    }
}
