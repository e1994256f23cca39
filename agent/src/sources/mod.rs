//! Reads the kernel and makes a [`Sample`] of it. Each source can fail alone.

mod block_devices;
mod cgroups;
mod daemons;
mod disks;
mod ebpf;
mod file;
pub(crate) mod kubernetes;
mod long_wait;
mod meminfo;
mod memory;
mod names;
mod numa;
mod paging;
pub(crate) mod past;
mod pressure;
mod processes;
pub(crate) mod prometheus;
mod stalls;
mod stuck;
mod swap;
mod symbols;
mod tasks;
mod threads;
mod user_memory;
mod worker;
mod worker_pool;
mod zones;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use cgroups::{Cgroups, Conditions, Hierarchy, Owner};
use daemons::{Daemon, DaemonReader};
use disks::Disks;
use ebpf::Probes;
use file::Directory;
use memory::MemoryReader;
use numa::NumaReader;
use paging::PagingReader;
use processes::ProcessesByCgroup;
use stalls::Stalls;
use tasks::TaskReader;
use worker::Worker;

use crate::sample::{
    Paging, Problem, Sample, Source, SourceState,
    units::{Bytes, Uptime},
};

/// When a daemon has waited this long for a CPU within one tick, every cgroup's CPU time is read to
/// find the cause. A guess.
const NOTABLE_RUN_DELAY: Duration = Duration::from_millis(300);

/// What tells one boot of the node from the next.
pub fn boot_id(host_root: &Path) -> Option<String> {
    let read = |root: &Path| std::fs::read_to_string(root.join("proc/sys/kernel/random/boot_id"));
    Some(read(host_root).or_else(|_| read("/".as_ref())).ok()?.trim().to_owned())
}

/// The host's filesystems, and the probes if they attach. Opening it starts no thread.
pub struct Host {
    root: std::path::PathBuf,
    proc: Arc<Directory>,
    hierarchy: Result<Arc<Hierarchy>, Problem>,
    probes: Result<Probes, Problem>,
    numa: NumaReader,
}

impl Host {
    pub fn open(root: &Path, use_ebpf: bool) -> Result<Self> {
        let proc = Directory::open(root.join("proc"))
            .and_then(|proc| proc.read("meminfo").map(|_| Arc::new(proc)))
            .with_context(|| format!("--host-root {root:?} must hold the host's proc and sys"))?;
        let numa = NumaReader::new(root);
        let hierarchy = Hierarchy::find(root, numa.mask()).map(Arc::new);
        let probes = match use_ebpf {
            true => Probes::attach(hierarchy.as_ref().is_ok_and(|hierarchy| hierarchy.is_v1))
                .map_err(Problem::from),
            false => Err(Problem::new("--no-ebpf turns the probes off")),
        };
        Ok(Self { root: root.to_owned(), proc, hierarchy, probes, numa })
    }

    /// Whether the probes' maps can be read with the present capabilities. True without probes.
    pub fn can_read_maps(&self) -> bool {
        self.probes.as_ref().map_or(true, |probes| probes.dropped_updates().is_ok())
    }
}

pub struct Sources {
    proc: Arc<Directory>,
    memory: MemoryReader,
    paging: PagingReader,
    cgroups: Cgroups,
    cgroups_problem: Option<Problem>,
    disks: Disks,
    stalls: Stalls,
    tasks: TaskReader,
    daemon_reader: Worker<bool, (Vec<Daemon>, Option<ProcessesByCgroup>)>,
    daemons: Vec<Daemon>,
    last_paging: Paging,
}

impl Sources {
    pub fn start(host: Host) -> Result<Self> {
        let cgroups_problem = host.hierarchy.as_ref().err().cloned();
        let hierarchy = host.hierarchy.ok();
        let stalls = Stalls::new(host.proc.clone(), hierarchy.clone(), host.probes)?;
        let mut daemons = DaemonReader::new(
            host.proc.clone(),
            hierarchy.as_deref().map_or("", Hierarchy::controller),
        );
        Ok(Self {
            proc: host.proc.clone(),
            tasks: TaskReader::default(),
            daemon_reader: Worker::spawn("daemons", move |is_contended| {
                daemons.read(is_contended)
            })?,
            daemons: Vec::new(),
            memory: MemoryReader::new(&host.root, host.proc, host.numa)?,
            paging: PagingReader::default(),
            cgroups: Cgroups::new(&host.root, hierarchy, stalls.zero())?,
            cgroups_problem,
            disks: Disks::new(&host.root, stalls.has_probes()),
            stalls,
            last_paging: Paging::default(),
        })
    }

    /// `headroom` is the spare memory of the pool that is nearest to full, as of the last sample.
    /// The more there is, the less often cgroups are read.
    pub fn sample(&mut self, at: Uptime, headroom: Option<Bytes>) -> Sample {
        let mut states = States::default();
        let (diskstats, vmstat) = (self.proc.read("diskstats"), self.proc.read("vmstat"));
        self.disks.update(diskstats.as_deref().unwrap_or_default(), at);
        let reading =
            self.memory.read(vmstat.as_deref().unwrap_or_default(), &self.disks.topology, at);
        let (memory, swaps, numa) = states
            .note(Source::Memory, reading)
            .map(|it| (Some(it.memory), it.swaps, it.numa))
            .unwrap_or_default();
        let vmstat = states.note(Source::Paging, vmstat);
        let paging = vmstat.map(|text| self.paging.read(&text)).unwrap_or_default();
        let pressure = states.note(Source::Psi, pressure::read(&self.proc)).unwrap_or_default();
        let tasks = states.note(Source::Tasks, self.tasks.read(&self.proc, at));
        let before = std::mem::replace(&mut self.last_paging, paging);
        let reclaiming = paging.reclaimed != before.reclaimed;

        // Stalls are measured first, so that every cgroup that they name is in the tree by the
        // time that they are charged.
        let measured = self.stalls.measure(
            reclaiming || self.disks.is_slow || self.tasks.load_is_rising,
            &self.daemons,
            at,
        );
        let dropped_updates = measured.dropped_updates();
        let mut processes = None;
        if let Some(answer) = self.daemon_reader.call(|| Some(self.tasks.is_contended)) {
            (self.daemons, processes) = answer;
        }
        let paths = self.daemons.iter().map(|daemon| &daemon.cgroup);
        let paths = paths
            .chain(processes.iter().flat_map(ProcessesByCgroup::keys))
            .cloned()
            .map(Owner::Path);
        self.cgroups.refresh(
            measured.owners(&self.cgroups).into_iter().chain(paths),
            headroom,
            paging.oom_kills,
            at,
        );
        states.note(Source::Disks, diskstats);
        let mut still_waiting =
            self.stalls.charge(measured, &mut self.cgroups, &mut self.disks, at);
        let daemons_wait = self.daemons.iter().any(|daemon| daemon.run_delay >= NOTABLE_RUN_DELAY);
        self.cgroups.mark_daemons(&mut self.daemons, at);
        if let Some(processes) = processes {
            self.cgroups.set_processes(processes, at);
        }
        let tasks = tasks.map(|tasks| self.cgroups.count_tasks(tasks));
        self.cgroups.read_details(
            &self.disks.topology,
            Conditions {
                now: at,
                memory: memory.unwrap_or_default(),
                headroom,
                reclaiming,
                is_contended: daemons_wait || self.disks.is_slow,
            },
        );
        let mut cgroups = self.cgroups.list();
        cgroups.iter_mut().for_each(|cgroup| still_waiting.fill_in(cgroup));

        states.note(Source::Cgroups, self.cgroups_problem.clone().map_or(Ok(()), Err));
        states.note(Source::CgroupStats, self.cgroups.check_details());
        states.note(Source::Names, self.cgroups.check_names());
        states.note(Source::Ebpf, self.stalls.check_probes());
        states.note(Source::Threads, self.stalls.check_sweep());
        states.note(Source::Daemons, self.daemon_reader.check());
        Sample {
            at,
            wall: SystemTime::now().into(),
            memory,
            paging,
            pressure,
            tasks,
            disks: self.disks.list(),
            swaps,
            numa,
            cgroups,
            sources: states.0,
            dropped_updates,
            steal: self.tasks.steal,
            busy_cpus: self.tasks.busy_cpus,
            ..Sample::default()
        }
    }
}

#[derive(Default)]
struct States(Vec<SourceState>);

impl States {
    fn note<T>(&mut self, name: Source, result: Result<T, impl Into<Problem>>) -> Option<T> {
        let result = result.map_err(Into::into);
        self.0.push(SourceState { name, problem: result.as_ref().err().cloned() });
        result.ok()
    }
}
