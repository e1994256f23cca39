//! How long the node's own daemons wait for a CPU.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::{
    census::{Census, Residents},
    file::Folder,
    threads::Thread,
};

const SEARCH_INTERVAL: Duration = Duration::from_secs(20);

/// Reading every daemon's threads is worth it only while the CPUs are contended,
/// and for this long after. Otherwise only the first thread is read.
const CONTENTION_LASTS: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Daemon {
    pub name: String,
    pub cgroup: Arc<str>,
    /// Since the last call, for its most delayed thread.
    pub run_delay: Duration,
    pub pid: u32,
}

pub struct DaemonReader {
    proc: Arc<Folder>,
    census: Census,
    daemons: Vec<Daemon>,
    searched_at: Option<Instant>,
    contended_at: Option<Instant>,
    read_at: Instant,
    /// By thread: its CPU time in nanoseconds, and the delay that has been reported.
    threads: FxHashMap<u32, (u64, Duration)>,
}

impl DaemonReader {
    pub fn new(proc: Arc<Folder>, controller: &'static str) -> Self {
        let (daemons, threads) = Default::default();
        Self {
            census: Census::new(proc.clone(), controller),
            proc,
            daemons,
            searched_at: None,
            contended_at: None,
            read_at: Instant::now(),
            threads,
        }
    }

    /// Also returns who runs where, if it was time for a census.
    pub fn read(&mut self, is_contended: bool) -> (Vec<Daemon>, Option<Residents>) {
        let now = Instant::now();
        let is_due = self.searched_at.is_none_or(|at| now - at >= SEARCH_INTERVAL);
        let residents = is_due.then(|| self.search(now));
        self.contended_at = if is_contended { Some(now) } else { self.contended_at };
        let (elapsed, before) =
            (now - std::mem::replace(&mut self.read_at, now), std::mem::take(&mut self.threads));
        let mut daemons = self.daemons.clone();
        let reads_all = self.contended_at.is_some_and(|at| now - at < CONTENTION_LASTS);
        for daemon in &mut daemons {
            let threads = if reads_all {
                Thread::of(&self.proc, daemon.pid)
            } else {
                vec![Thread::main(daemon.pid)]
            }
            .into_iter();
            let delays = threads
                .filter_map(|thread| self.delay(thread, before.get(&thread.tid).copied(), elapsed));
            daemon.run_delay = delays.max().unwrap_or_default();
            // Daemons can starve on their reserved CPUs while the others idle.
            if daemon.run_delay > elapsed / 10 {
                self.contended_at = Some(now);
            }
        }
        (daemons, residents)
    }

    fn search(&mut self, now: Instant) -> Residents {
        let residents = self.census.take();
        let daemons = self.census.daemons().map(|(pid, identity)| Daemon {
            name: identity.name.to_string(),
            cgroup: identity.cgroup.clone(),
            run_delay: Duration::ZERO,
            pid,
        });
        self.daemons = daemons.collect();
        self.daemons.sort_by_key(|daemon| daemon.pid);
        self.searched_at = Some(now);
        residents
    }

    fn delay(
        &mut self,
        thread: Thread,
        before: Option<(u64, Duration)>,
        elapsed: Duration,
    ) -> Option<Duration> {
        let schedstat = self.proc.read(thread.file("schedstat")).ok()?;
        let mut nanos = schedstat.split(' ').map_while(|word| word.parse().ok());
        let (ran, delay) = (nanos.next()?, Duration::from_nanos(nanos.next()?));
        let (ran_before, reported) = before.unwrap_or((u64::MAX, delay));
        // The kernel books a delay only when it ends, which in starvation takes long.
        let is_still_waiting = ran == ran_before && thread.status_if(&self.proc, 'R').is_some();
        let gain =
            if is_still_waiting { elapsed } else { delay.saturating_sub(reported).min(elapsed) };
        self.threads.insert(thread.tid, (ran, (reported + gain).max(delay)));
        Some(gain)
    }
}
