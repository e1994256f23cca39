//! The cgroup tree with its names, memory, limits and counters.

mod details;
mod hierarchy;
mod identity;
mod io;
mod node;
mod oom;
mod owners;
mod path;
mod pids;
mod stat;
mod tree;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::Result;
pub use details::Conditions;
use details::Details;
pub use hierarchy::Hierarchy;
use node::LEAST_CHANGE;
pub use owners::Owner;
use owners::Owners;
pub use path::pod_of;
use tree::Tree;

use super::{
    block_devices::Topology,
    daemons::Daemon,
    names::{NameReader, Names},
    processes::ProcessesByCgroup,
    worker::Worker,
};
use crate::sample::{
    Cgroup, CgroupId, Counter, Counters, Problem, Role, Tasks,
    units::{Bytes, Threads, Uptime},
};

/// A slice's children are read when its usage has changed by this share of the headroom. It is a
/// guess, meant to be too small to move a forecast.
const HEADROOM_SHARE: f64 = 0.0025;

/// Each cgroup's threads are counted again when the node's have changed by this share of their
/// limit. A guess.
const RECOUNT_SHARE: f64 = 0.01;

pub struct Cgroups {
    /// Without a hierarchy, the tree is the root alone.
    mounted: Option<(Arc<Hierarchy>, Details)>,
    tree: Tree,
    owners: Owners,
    name_reader: Worker<(), Result<Option<Names>, Problem>>,
    names: Names,
    names_problem: Option<Problem>,
    has_pods: bool,
    node_oom_kills: Option<u64>,
    /// How many threads the node had when the cgroups' were counted.
    counted_threads: Option<Threads>,
    shared_task_limit: Option<Threads>,
    with_daemons: Vec<CgroupId>,
}

impl Cgroups {
    /// `zero` holds the counters that other sources will charge.
    pub fn new(
        host_root: &Path,
        hierarchy: Option<Arc<Hierarchy>>,
        zero: Counters,
    ) -> Result<Self> {
        let mut reader = NameReader::new(host_root);
        let mut tree = Tree::new(hierarchy.as_deref(), zero);
        identity::assign(&mut tree, &Names::default());
        let details = hierarchy
            .clone()
            .map(|hierarchy| Details::new(move |cgroup, node| hierarchy.stat(cgroup, node)))
            .transpose()?;
        Ok(Self {
            mounted: hierarchy.zip(details),
            tree,
            owners: Owners::default(),
            name_reader: Worker::spawn("names", move |()| reader.read())?,
            names: Names::default(),
            names_problem: None,
            has_pods: false,
            node_oom_kills: None,
            counted_threads: None,
            shared_task_limit: None,
            with_daemons: Vec::new(),
        })
    }

    /// Brings the tree up to date, and finds a cgroup for each of `owners`.
    pub fn refresh(
        &mut self,
        owners: impl Iterator<Item = Owner>,
        headroom: Option<Bytes>,
        node_oom_kills: Option<u64>,
        now: Uptime,
    ) {
        let least_change = LEAST_CHANGE.max(headroom.unwrap_or_default() * HEADROOM_SHARE);
        let removed = self.tree.remove_gone();
        self.owners.reassign(&removed, now);
        let owners: Vec<_> = owners.collect();
        let has_unresolved = !self.owners.unresolved(&self.tree, &owners, now).is_empty();
        let killed = std::mem::replace(&mut self.node_oom_kills, node_oom_kills) != node_oom_kills;

        let mut changed = !removed.is_empty();
        if let Some((hierarchy, _)) = &self.mounted {
            changed |= self.tree.refresh(hierarchy, now, least_change, killed || has_unresolved);
            if changed || killed {
                oom::count(&mut self.tree, hierarchy, killed);
            }
        }
        if changed {
            self.owners.retry_paths(self.tree.root);
        }
        let unresolved = self.owners.unresolved(&self.tree, &owners, now);
        if !unresolved.is_empty() {
            let io = self.mounted.as_ref().and_then(|(hierarchy, _)| hierarchy.io.as_ref());
            self.owners.search(&self.tree, io, unresolved, now);
        }
        if changed {
            let had_pods = self.has_pods;
            self.has_pods = identity::assign(&mut self.tree, &self.names);
            // The first pod shows which cgroup holds the pods, and so whose limit they share.
            self.counted_threads.take_if(|_| self.has_pods && !had_pods);
        }
        if self.read_names() {
            identity::assign(&mut self.tree, &self.names);
        }
    }

    /// The owner of a block request, given its IO cgroup's id.
    pub fn io_owner(&self, id: u64) -> Owner {
        match &self.mounted {
            _ if id == 0 => Owner::Id(self.tree.root),
            Some((hierarchy, _)) if hierarchy.io.is_some() => Owner::IoId(id),
            _ => Owner::Id(CgroupId(id)),
        }
    }

    pub fn resolve(&mut self, owner: &Owner, now: Uptime) -> CgroupId {
        self.owners.get(&self.tree, owner, now).unwrap_or(self.tree.root)
    }

    pub fn charge(&mut self, id: CgroupId, counter: Counter, amount: u64) {
        /// Shorter stalls are no reason to read a cgroup's `memory.stat`. A guess.
        const NOTABLE_MICROS: u64 = 10_000;
        let node = self.tree.node(id);
        node.cgroup.counters.add(counter, amount);
        node.schedule.is_active |= amount >= NOTABLE_MICROS && counter != Counter::BlockTime;
    }

    /// Names the daemon in each cgroup that has one, and moves its wait for a CPU to that cgroup's
    /// counters.
    pub fn mark_daemons(&mut self, daemons: &mut [Daemon], now: Uptime) {
        for id in self.with_daemons.drain(..) {
            self.tree.nodes.entry(id).and_modify(|node| node.cgroup.daemon = None);
        }
        // Of several daemons in one cgroup, the most delayed stands for it.
        daemons.sort_by_key(|daemon| std::cmp::Reverse(daemon.run_delay));
        for daemon in daemons {
            let (id, delay) = (
                self.resolve(&Owner::Path(daemon.cgroup.clone()), now),
                std::mem::take(&mut daemon.run_delay),
            );
            if !self.with_daemons.contains(&id) {
                self.with_daemons.push(id);
                let cgroup = &mut self.tree.node(id).cgroup;
                cgroup.daemon = Some(daemon.name.clone());
                cgroup.counters.add(Counter::RunDelay, delay.as_micros() as u64);
            }
        }
    }

    /// Gives each cgroup its processes.
    pub fn set_processes(&mut self, by_cgroup: ProcessesByCgroup, now: Uptime) {
        self.tree.nodes.values_mut().for_each(|node| node.cgroup.processes = None);
        // From inside a cgroup namespace, `/` is the agent's own and the root is `/../..`.
        let root = if by_cgroup.keys().any(|path| path.starts_with("/..")) { "" } else { "/" };
        for (path, processes) in by_cgroup {
            let is_root = path.trim_start_matches("/..") == root;
            let id = self.resolve(&Owner::Path(path), now);
            // A cgroup that has gone since the scan resolves to the root.
            if is_root || id != self.tree.root {
                self.tree.node(id).cgroup.processes = Some(Arc::new(processes));
            }
        }
    }

    /// Takes the time that a cgroup's latest requests spent in each whole disk.
    pub fn set_disks(&mut self, id: CgroupId, times: &BTreeMap<&str, f64>) {
        let node = self.tree.node(id);
        node.disk_use.record(times, &mut node.cgroup.disk_shares);
        let Some((&longest, _)) = times.iter().max_by(|a, b| a.1.total_cmp(b.1)) else { return };
        if node.cgroup.disk.as_deref().is_none_or(|known| known != longest) {
            node.cgroup.disk = Some(Arc::new(longest.to_owned()));
        }
    }

    /// Counts each cgroup's threads, if the node's have moved by enough to matter, and
    /// lowers the node's limit to the one that the pods share.
    ///
    /// From 6.14 a pod reads a `pid_max` of its own. The kubelet copies the node's to `kubepods`.
    pub fn count_tasks(&mut self, node: Tasks) -> Tasks {
        let Some(((hierarchy, _), limit)) = self.mounted.as_ref().zip(node.limit) else {
            return node;
        };
        let lowest = |shared: Option<Threads>| shared.map_or(limit, |shared| shared.min(limit));
        let step = (lowest(self.shared_task_limit).0 as f64 * RECOUNT_SHARE) as u64;
        let has_moved = |counted: Threads| counted.0.abs_diff(node.threads.0) > step;
        if self.counted_threads.is_none_or(has_moved) {
            self.shared_task_limit = pids::count(&mut self.tree, hierarchy);
            self.counted_threads = Some(node.threads);
        }
        Tasks { limit: Some(lowest(self.shared_task_limit)), ..node }
    }

    pub fn is_shared_by_pods(&self, id: CgroupId) -> bool {
        self.tree.nodes.get(&id).is_some_and(|node| node.cgroup.info.role == Role::PodGroup)
    }

    pub fn read_details(&mut self, topology: &Topology, conditions: Conditions) {
        if let Some((_, details)) = &mut self.mounted {
            details.update(&mut self.tree, topology, conditions);
        }
    }

    pub fn list(&self) -> Vec<Cgroup> {
        let cgroup = |node: &node::Node| Cgroup {
            detail: node.cgroup.detail.filter(|_| !node.gone),
            ..node.cgroup.clone()
        };
        self.tree.iter().map(cgroup).collect()
    }

    pub fn check_details(&self) -> Result<(), Problem> {
        let no_tree = || Problem::new("there is no cgroup tree to read");
        self.mounted.as_ref().ok_or_else(no_tree)?.1.check(&self.tree)
    }

    pub fn check_names(&self) -> Result<(), Problem> {
        if self.mounted.is_none() {
            return Err(Problem::new("no pod can be named without the cgroup tree")
                .with_fix("mount the host's /sys/fs/cgroup under --host-root"));
        }
        self.name_reader.check()?;
        self.names_problem.clone().map_or(Ok(()), Err)
    }

    /// Returns whether the names have changed.
    fn read_names(&mut self) -> bool {
        let Some(answer) = self.name_reader.call(|| self.has_pods.then_some(())) else {
            return false;
        };
        self.names_problem = answer.as_ref().err().cloned();
        answer.ok().flatten().map(|names| self.names = names).is_some()
    }
}
