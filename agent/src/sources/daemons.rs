//! How long the node's own daemons wait for a CPU.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use procfs_core::process::Schedstat;
use rustc_hash::FxHashMap;

use super::{
    file::Directory,
    processes::{ProcessScanner, ProcessesByCgroup},
    threads::Thread,
};

/// How often all processes are listed. A guess.
const SCAN_INTERVAL: Duration = Duration::from_secs(20);

/// Reading every daemon's threads is worth it only while the CPUs are contended,
/// and for this long after. Otherwise only the first thread is read. A guess.
const CONTENTION_LASTS: Duration = Duration::from_secs(4);

/// A thread that waits for a CPU for this share of the time shows contention. A guess.
const CONTENDED_SHARE: f64 = 0.1;

#[derive(Clone)]
pub struct Daemon {
    pub name: String,
    pub cgroup: Arc<str>,
    /// Since the last call, for its most delayed thread.
    pub run_delay: Duration,
    pub pid: u32,
}

pub struct DaemonReader {
    proc: Arc<Directory>,
    scanner: ProcessScanner,
    daemons: Vec<Daemon>,
    scanned_at: Option<Instant>,
    contended_at: Option<Instant>,
    was_contended: bool,
    read_at: Instant,
    /// By thread: its CPU time in nanoseconds, and the delay that has been reported.
    threads: FxHashMap<u32, (u64, Duration)>,
}

impl DaemonReader {
    pub fn new(proc: Arc<Directory>, controller: &'static str) -> Self {
        let (daemons, threads) = Default::default();
        Self {
            scanner: ProcessScanner::new(proc.clone(), controller),
            proc,
            daemons,
            scanned_at: None,
            contended_at: None,
            was_contended: false,
            read_at: Instant::now(),
            threads,
        }
    }

    /// Also returns each cgroup's processes, if it was time to list them.
    pub fn read(&mut self, is_contended: bool) -> (Vec<Daemon>, Option<ProcessesByCgroup>) {
        let now = Instant::now();
        let is_due = self.scanned_at.is_none_or(|at| now - at >= SCAN_INTERVAL);
        let processes = is_due.then(|| self.scan(now));
        // A long run queue in a single sample is common, so it takes two in a row.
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
        (daemons, processes)
    }

    fn scan(&mut self, now: Instant) -> ProcessesByCgroup {
        let processes = self.scanner.scan();
        let daemons = self.scanner.daemons().map(|(pid, identity)| Daemon {
            name: identity.name.to_string(),
            cgroup: identity.cgroup.clone(),
            run_delay: Duration::ZERO,
            pid,
        });
        self.daemons = daemons.collect();
        self.daemons.sort_by_key(|daemon| daemon.pid);
        self.scanned_at = Some(now);
        processes
    }

    fn longest_delay(
        &mut self,
        threads: Vec<Thread>,
        before: &FxHashMap<u32, (u64, Duration)>,
        elapsed: Duration,
    ) -> Duration {
        let read = |thread: Thread| {
            let schedstat: Schedstat = self.proc.parse(thread.file("schedstat"))?;
            let (ran, delay) =
                (schedstat.sum_exec_runtime, Duration::from_nanos(schedstat.run_delay));
            let (ran_before, reported) = before.get(&thread.tid).copied().unwrap_or((ran, delay));
            let has_run = ran != ran_before;
            let has_not_run = !has_run && before.contains_key(&thread.tid);
            Some(Reading { thread, ran, has_run, has_not_run, delay, reported })
        };
        let readings: Vec<_> = threads.into_iter().filter_map(read).collect();
        // While some threads run and none is kept waiting, the others are asleep.
        let others_are_asleep = readings.iter().any(|it| it.has_run)
            && !readings.iter().any(|it| is_notable(it.new_delay(), elapsed));
        let mut longest = Duration::ZERO;
        for reading in readings {
            let Reading { thread, ran, has_not_run, delay, reported, .. } = reading;
            // The kernel adds a wait to `run_delay` only when the thread gets a CPU. So a runnable
            // thread that has not run since the last reading has waited all that time.
            let is_still_waiting =
                has_not_run && !others_are_asleep && thread.status_if(&self.proc, 'R').is_some();
            let gain = if is_still_waiting { elapsed } else { reading.new_delay().min(elapsed) };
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
    has_not_run: bool,
    delay: Duration,
    reported: Duration,
}

impl Reading {
    fn new_delay(&self) -> Duration {
        self.delay.saturating_sub(self.reported)
    }
}

fn is_notable(delay: Duration, elapsed: Duration) -> bool {
    delay > elapsed.mul_f64(CONTENDED_SHARE)
}
