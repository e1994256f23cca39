//! Reads the kernel and makes a [`Sample`] of it. Each source can fail alone.

mod census;
mod cgroups;
mod daemons;
mod disks;
mod ebpf;
mod file;
pub(crate) mod kubernetes;
mod memory;
mod names;
mod paging;
mod pressure;
mod stalls;
mod stuck;
mod symbols;
mod tasks;
mod threads;
mod worker;
mod zram;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow};
use census::Residents;
use cgroups::{Cgroups, Conditions, Hierarchy, Owner};
use daemons::{Daemon, DaemonReader};
use disks::Disks;
use ebpf::Probes;
use file::Folder;
pub(crate) use file::pick;
use memory::MemoryReader;
use paging::PagingReader;
use stalls::Stalls;
use tasks::TaskReader;
use worker::Worker;

use crate::sample::{Paging, Sample, SourceState, units::Uptime};

/// What tells one boot of the node from the next.
pub fn boot_id(host_root: &Path) -> Option<String> {
    let read = |root: &Path| std::fs::read_to_string(root.join("proc/sys/kernel/random/boot_id"));
    Some(read(host_root).or_else(|_| read("/".as_ref())).ok()?.trim().to_owned())
}

/// The host's filesystems, and the probes if they attach. Opening it starts no thread.
pub struct Host {
    root: std::path::PathBuf,
    proc: Arc<Folder>,
    hierarchy: Result<Arc<Hierarchy>>,
    probes: Result<Probes>,
}

impl Host {
    pub fn open(root: &Path, use_ebpf: bool) -> Result<Self> {
        let proc = Folder::open(root.join("proc"))
            .and_then(|proc| proc.read("meminfo").map(|_| Arc::new(proc)))
            .with_context(|| format!("--host-root {root:?} must hold the host's proc and sys"))?;
        let hierarchy = Hierarchy::find(root).map(Arc::new);
        let probes = match use_ebpf {
            true => Probes::attach(hierarchy.as_ref().is_ok_and(|hierarchy| hierarchy.is_v1)),
            false => Err(anyhow!("--no-ebpf turns the probes off")),
        };
        Ok(Self { root: root.to_owned(), proc, hierarchy, probes })
    }

    /// True without probes too.
    pub fn can_read_maps(&self) -> bool {
        self.probes.as_ref().map_or(true, |probes| probes.dropped_updates().is_ok())
    }
}

pub struct Sources {
    proc: Arc<Folder>,
    memory: MemoryReader,
    paging: PagingReader,
    cgroups: Cgroups,
    cgroups_problem: Option<String>,
    disks: Disks,
    stalls: Stalls,
    tasks: TaskReader,
    daemon_reader: Worker<bool, (Vec<Daemon>, Option<Residents>)>,
    daemons: Vec<Daemon>,
    last_paging: Paging,
}

impl Sources {
    pub fn start(host: Host) -> Result<Self> {
        let cgroups_problem = host.hierarchy.as_ref().err().map(|error| format!("{error:#}"));
        let hierarchy = host.hierarchy.ok();
        let stalls = Stalls::new(host.proc.clone(), hierarchy.clone(), host.probes)?;
        let mut daemons = DaemonReader::new(
            host.proc.clone(),
            hierarchy.as_deref().map_or("", Hierarchy::controller),
        );
        Ok(Self {
            proc: host.proc,
            tasks: TaskReader::default(),
            daemon_reader: Worker::spawn("daemons", move |is_contended| {
                daemons.read(is_contended)
            })?,
            daemons: Vec::new(),
            memory: MemoryReader::new(&host.root),
            paging: PagingReader::default(),
            cgroups: Cgroups::new(&host.root, hierarchy, stalls.zero())?,
            cgroups_problem,
            disks: Disks::new(&host.root, stalls.has_probes()),
            stalls,
            last_paging: Paging::default(),
        })
    }

    pub fn sample(&mut self, at: Uptime) -> Sample {
        let mut states = States::default();
        let memory = states.note("memory", self.memory.read(&self.proc, at));
        let vmstat = states.note("paging", self.proc.read("vmstat"));
        let paging = vmstat.map(|text| self.paging.read(&text)).unwrap_or_default();
        let pressure = states.note("psi", pressure::read(&self.proc)).unwrap_or_default();
        let tasks = states.note("tasks", self.tasks.read(&self.proc, at));
        let before = std::mem::replace(&mut self.last_paging, paging);
        let reclaiming = paging.reclaimed != before.reclaimed;

        // Stalls come first, so that the tree and the disks hold all who had one.
        let measured = self.stalls.measure(
            reclaiming || self.disks.is_slow || self.tasks.load_is_rising,
            &self.daemons,
            at,
        );
        let dropped_updates = measured.dropped_updates();
        let mut residents = None;
        if let Some(answer) = self.daemon_reader.call(|| Some(self.tasks.is_contended)) {
            (self.daemons, residents) = answer;
        }
        let homes = self.daemons.iter().map(|daemon| &daemon.cgroup);
        let homes =
            homes.chain(residents.iter().flat_map(Residents::keys)).cloned().map(Owner::Path);
        self.cgroups.refresh(
            measured.owners(&self.cgroups).into_iter().chain(homes),
            memory,
            paging.oom_kills,
            at,
        );
        self.disks.update(&states.note("disks", self.proc.read("diskstats")).unwrap_or_default());
        let mut still_waiting =
            self.stalls.charge(measured, &mut self.cgroups, &mut self.disks, at);
        let daemons_wait =
            self.daemons.iter().any(|daemon| daemon.run_delay >= Duration::from_millis(300));
        self.cgroups.house(&mut self.daemons, at);
        if let Some(residents) = residents {
            self.cgroups.lodge(residents, at);
        }
        let tasks = tasks.map(|tasks| self.cgroups.count_tasks(tasks));
        self.cgroups.read_details(Conditions {
            now: at,
            memory: memory.unwrap_or_default(),
            reclaiming,
            is_contended: daemons_wait || self.disks.is_slow,
        });
        let mut cgroups = self.cgroups.list();
        cgroups.iter_mut().for_each(|cgroup| still_waiting.fill_in(cgroup));

        states.note(
            "cgroups",
            self.cgroups_problem.clone().map_or(Ok(()), |problem| Err(anyhow!(problem))),
        );
        states.note("cgroup_stats", self.cgroups.check_details());
        states.note("names", self.cgroups.check_names());
        states.note("ebpf", self.stalls.check_probes());
        states.note("threads", self.stalls.check_sweep());
        states.note("daemons", self.daemon_reader.check());
        Sample {
            at,
            wall: SystemTime::now().into(),
            memory,
            paging,
            pressure,
            tasks,
            disks: self.disks.list(),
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
    fn note<T>(&mut self, name: &str, result: Result<T>) -> Option<T> {
        let problem = result.as_ref().err().map(|error| format!("{error:#}"));
        self.0.push(SourceState { name: name.to_owned(), problem });
        result.ok()
    }
}
