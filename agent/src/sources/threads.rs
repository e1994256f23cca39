//! Finds threads in D state through procfs.
//!
//! Reading every thread each second would cost several percent of a core. So a
//! sweep goes round within a budget, and a thread that it catches in D state is
//! then watched on every tick. `/proc/PID/cgroup` can wait on the global cgroup
//! mutex, so all of this runs on a worker.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use procfs_core::{ProcessCGroup, ProcessCGroups};

use super::{
    cgroups::Hierarchy,
    file::{Directory, values_of},
};

/// How long a thread stays watched after it was last seen in D state. A guess.
const WATCH: Duration = Duration::from_secs(30);

/// What reading the watched threads may take of a tick. A guess, meant for some thousands.
const WATCHED_BUDGET: Duration = Duration::from_millis(50);

/// The sweep reads this many threads a tick, however slow the machine is. A guess.
const LEAST_THREADS: usize = 64;

/// Only this many of a daemon's threads are read, so that one that leaks threads costs no more.
/// A guess.
const MOST_DAEMON_THREADS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread {
    pid: u32,
    pub tid: u32,
}

impl Thread {
    pub fn is_in_d_state(self, proc: &Directory) -> bool {
        self.status_if(proc, 'D').is_some()
    }

    /// Its status, if it is in the given state.
    pub fn status_if(self, proc: &Directory, state: char) -> Option<String> {
        // The name comes first, but the kernel escapes any newline in it.
        let status = proc.text(self.file("status"))?;
        status.split_once("\nState:\t")?.1.starts_with(state).then_some(status)
    }

    pub fn main(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    pub fn of(proc: &Directory, pid: u32) -> impl Iterator<Item = Self> + use<> {
        numbered(&proc.path().join(format!("{pid}/task"))).map(move |tid| Self { pid, tid })
    }

    /// A daemon's oldest threads.
    pub fn of_daemon(proc: &Directory, pid: u32) -> Vec<Self> {
        Self::of(proc, pid).take(MOST_DAEMON_THREADS).collect()
    }

    pub fn file(self, name: &str) -> String {
        format!("{}/task/{}/{name}", self.pid, self.tid)
    }
}

#[derive(Clone, Debug)]
pub struct Blocked {
    pub thread: Thread,
    /// As procfs shows it: relative to the agent's cgroup namespace.
    pub cgroup: Arc<str>,
    pub is_kernel: bool,
    /// It has not run for at least this long.
    pub waited: Duration,
}

pub struct Job {
    /// For finding threads that are not yet watched.
    pub budget: Duration,
    /// Processes to look at first.
    pub daemons: Vec<u32>,
}

pub struct Sweep {
    proc: Arc<Directory>,
    hierarchy: Option<Arc<Hierarchy>>,
    processes: Vec<u32>,
    threads: Vec<Thread>,
    watched: BTreeMap<Thread, Watched>,
}

struct Watched {
    checked: Instant,
    blocked: Option<Blocked>,
    last_blocked: Instant,
    /// Its count of voluntary context switches, and when that last changed.
    sleeps: (Option<u64>, Instant),
    cgroup: Arc<str>,
    freezer: Option<String>,
}

impl Sweep {
    pub fn new(proc: Arc<Directory>, hierarchy: Option<Arc<Hierarchy>>) -> Self {
        Self {
            proc,
            hierarchy,
            processes: Vec::new(),
            threads: Vec::new(),
            watched: BTreeMap::new(),
        }
    }

    /// The threads that are in D state, as far as the job lets it look.
    pub fn run(&mut self, Job { budget, daemons }: Job) -> Vec<Blocked> {
        let begun = Instant::now();
        self.watched.retain(|_, watched| watched.last_blocked.elapsed() < WATCH);
        for thread in daemons
            .into_iter()
            .flat_map(|pid| Thread::of_daemon(&self.proc, pid))
            .collect::<Vec<_>>()
        {
            self.check(thread);
        }
        // With too many to read, the rest are taken to be as they last were.
        let mut due: Vec<_> = self
            .watched
            .iter()
            .map(|(thread, watched)| (watched.checked, *thread))
            .filter(|(at, _)| *at < begun)
            .collect();
        due.sort_unstable();
        for (_, thread) in due.into_iter().take_while(|_| begun.elapsed() < WATCHED_BUDGET) {
            self.check(thread);
        }

        let started = Instant::now();
        if self.processes.is_empty() && self.threads.is_empty() {
            self.processes = numbered(self.proc.path()).collect();
        }
        for count in 0.. {
            if count >= LEAST_THREADS && started.elapsed() >= budget {
                break;
            }
            let Some(thread) = self.next_thread() else { break };
            if !self.watched.contains_key(&thread) {
                self.check(thread);
            }
        }
        self.watched.values().filter_map(|watched| watched.blocked.clone()).collect()
    }

    fn next_thread(&mut self) -> Option<Thread> {
        while self.threads.is_empty() {
            let pid = self.processes.pop()?;
            self.threads = Thread::of(&self.proc, pid).collect();
        }
        self.threads.pop()
    }

    fn check(&mut self, thread: Thread) {
        let blocked = self.look_at(thread);
        if let Some(watched) = self.watched.get_mut(&thread) {
            (watched.checked, watched.blocked) = (Instant::now(), blocked);
        }
    }

    fn look_at(&mut self, thread: Thread) -> Option<Blocked> {
        let status = thread.status_if(&self.proc, 'D')?;
        let [sleeps, size] = values_of(&status, ["voluntary_ctxt_switches", "VmSize"]);
        let hierarchy = self.hierarchy.as_deref();
        let watched = self.watched.entry(thread).or_insert_with(|| {
            let membership =
                self.proc.parse(thread.file("cgroup")).unwrap_or(ProcessCGroups(Vec::new()));
            let controller = hierarchy.map_or("", Hierarchy::controller);
            Watched {
                checked: Instant::now(),
                blocked: None,
                last_blocked: Instant::now(),
                sleeps: (sleeps, Instant::now()),
                cgroup: path_under(&membership, controller).unwrap_or("/").into(),
                freezer: path_under(&membership, "freezer").map(str::to_owned),
            }
        });
        // The v1 freezer shows a paused container as D state.
        if hierarchy
            .zip(watched.freezer.as_deref())
            .is_some_and(|(tree, path)| tree.is_frozen(path))
        {
            return None;
        }
        watched.last_blocked = Instant::now();
        if watched.sleeps.0 != sleeps {
            watched.sleeps = (sleeps, Instant::now());
        }
        let waited = watched.sleeps.1.elapsed();
        Some(Blocked { thread, cgroup: watched.cgroup.clone(), is_kernel: size.is_none(), waited })
    }
}

/// Whether procfs numbers threads as the probes do. Only the first PID namespace
/// shows kernel threads.
pub fn shows_host_pids(proc: &Directory) -> bool {
    proc.read("2/status").is_ok_and(|status| status.starts_with("Name:\tkthreadd\n"))
}

/// Whether procfs hides threads: a container's does, and so does `hidepid`.
pub fn hides_threads(proc: &Directory) -> bool {
    proc.stat("1".as_ref()).is_err()
        || (proc.stat("self".as_ref()).is_ok() && !shows_host_pids(proc))
}

pub fn numbered(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A process's cgroup in the hierarchy of `controller`. The empty name means the v2 tree.
pub fn path_under<'a>(membership: &'a ProcessCGroups, controller: &str) -> Option<&'a str> {
    let is_wanted = |cgroup: &&ProcessCGroup| match controller {
        "" => cgroup.controllers.is_empty(),
        _ => cgroup.controllers.iter().any(|name| name == controller),
    };
    membership.0.iter().find(is_wanted).map(|cgroup| cgroup.pathname.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn membership_is_found_for_either_version() {
        let text = "4:cpu,memory:/a:b\n1:name=systemd:/c\n0::/d\n";
        let membership = &procfs_core::FromRead::from_read(text.as_bytes()).unwrap();
        assert_eq!(path_under(membership, "memory"), Some("/a:b"));
        assert_eq!(path_under(membership, ""), Some("/d"));
        assert_eq!(path_under(membership, "freezer"), None);
    }
}
