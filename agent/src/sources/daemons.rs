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
const CONTENTION_LASTS: Duration = Duration::from_secs(4);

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
    was_contended: bool,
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
            was_contended: false,
            read_at: Instant::now(),
            threads,
        }
    }

    /// Also returns who runs where, if it was time for a census.
    pub fn read(&mut self, is_contended: bool) -> (Vec<Daemon>, Option<Residents>) {
        let now = Instant::now();
        let is_due = self.searched_at.is_none_or(|at| now - at >= SEARCH_INTERVAL);
        let residents = is_due.then(|| self.search(now));
        // One crowded moment is no contention.
        if std::mem::replace(&mut self.was_contended, is_contended) && is_contended {
            self.contended_at = Some(now);
        }
        let (elapsed, before) =
            (now - std::mem::replace(&mut self.read_at, now), std::mem::take(&mut self.threads));
        let mut daemons = self.daemons.clone();
        let reads_all = self.contended_at.is_some_and(|at| now - at < CONTENTION_LASTS);
        for daemon in &mut daemons {
            let threads = match reads_all {
                true => Thread::of_daemon(&self.proc, daemon.pid),
                false => vec![Thread::main(daemon.pid)],
            };
            daemon.run_delay = self.longest_delay(threads, &before, elapsed);
            // Daemons can starve on their reserved CPUs while the others idle.
            if is_notable(daemon.run_delay, elapsed) {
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

    fn longest_delay(
        &mut self,
        threads: Vec<Thread>,
        before: &FxHashMap<u32, (u64, Duration)>,
        elapsed: Duration,
    ) -> Duration {
        let read = |thread: Thread| {
            let schedstat = self.proc.text(thread.file("schedstat"))?;
            let mut nanos = schedstat.split(' ').map_while(|word| word.parse().ok());
            let (ran, delay) = (nanos.next()?, Duration::from_nanos(nanos.next()?));
            let (ran_before, reported) = before.get(&thread.tid).copied().unwrap_or((ran, delay));
            let has_run = ran != ran_before;
            let has_rested = !has_run && before.contains_key(&thread.tid);
            Some(Reading { thread, ran, has_run, has_rested, delay, reported })
        };
        let readings: Vec<_> = threads.into_iter().filter_map(read).collect();
        // While some threads run and none is kept waiting, the others are asleep.
        let is_served = readings.iter().any(|it| it.has_run)
            && !readings.iter().any(|it| is_notable(it.booked(), elapsed));
        let mut longest = Duration::ZERO;
        for reading in readings {
            let Reading { thread, ran, has_rested, delay, reported, .. } = reading;
            // The kernel books a delay only when it ends, which in starvation takes long.
            let is_still_waiting =
                has_rested && !is_served && thread.status_if(&self.proc, 'R').is_some();
            let gain = if is_still_waiting { elapsed } else { reading.booked().min(elapsed) };
            self.threads.insert(thread.tid, (ran, (reported + gain).max(delay)));
            longest = longest.max(gain);
        }
        longest
    }
}

/// One thread's `schedstat`, beside the one before.
struct Reading {
    thread: Thread,
    ran: u64,
    has_run: bool,
    has_rested: bool,
    delay: Duration,
    reported: Duration,
}

impl Reading {
    fn booked(&self) -> Duration {
        self.delay.saturating_sub(self.reported)
    }
}

fn is_notable(delay: Duration, elapsed: Duration) -> bool {
    delay > elapsed / 10
}
