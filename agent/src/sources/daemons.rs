//! The node's own daemons, and how long they wait for a CPU.
//!
//! Distributions put them in all kinds of cgroups, so they are found by process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::{
    cgroups::pod_of,
    file::Folder,
    threads::{Thread, numbered, path_under},
};

const SEARCH_INTERVAL: Duration = Duration::from_secs(20);

/// Reading every daemon's threads is worth it only while the CPUs are contended,
/// and for this long after. Otherwise only the first thread is read.
const CONTENTION_LASTS: Duration = Duration::from_secs(10);

/// In a pod, these are some tenant's copy and not the node's.
const ON_THE_HOST: [&str; 8] =
    ["kubelet", "k3s-server", "k3s-agent", "k3s", "rke2", "containerd", "crio", "dockerd"];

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
    controller: &'static str,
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
            proc,
            controller,
            daemons,
            searched_at: None,
            contended_at: None,
            read_at: Instant::now(),
            threads,
        }
    }

    pub fn read(&mut self, is_contended: bool) -> Vec<Daemon> {
        let now = Instant::now();
        if self.searched_at.is_none_or(|at| now - at >= SEARCH_INTERVAL) {
            self.daemons = numbered(self.proc.path())
                .into_iter()
                .filter_map(|pid| self.identify(pid))
                .collect();
            self.searched_at = Some(now);
        }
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
        daemons
    }

    fn identify(&self, pid: u32) -> Option<Daemon> {
        let name = self.proc.read(format!("{pid}/comm")).ok()?.trim().to_owned();
        if pid != 1 && name != "etcd" && !ON_THE_HOST.contains(&name.as_str()) {
            return None;
        }
        // One with a PID in a second namespace is in a container, such as a CI job's.
        let status = self.proc.read(format!("{pid}/status")).ok()?;
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
        let is_nested = pids.split_ascii_whitespace().count() > 1;
        let membership = self.proc.read(format!("{pid}/cgroup")).ok()?;
        let cgroup = path_under(&membership, self.controller).unwrap_or("/");
        // The cluster's etcd is a static pod, which has a hash in place of a UID.
        let is_the_nodes =
            pod_of(cgroup).map_or(!is_nested, |uid| name == "etcd" && !uid.contains('-'));
        is_the_nodes.then(|| Daemon { name, cgroup: cgroup.into(), run_delay: Duration::ZERO, pid })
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
