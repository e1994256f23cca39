//! A node whose figures a test sets by hand, second by second. No kernel is modelled: the script
//! only keeps the totals consistent with the cgroups.

use std::sync::Arc;

use foreshock::{
    engine::Engine,
    sample::{
        Cgroup, CgroupId, CgroupInfo, Counter, Detail, Disk, Memory, MemoryBreakdown, Role, Sample,
        Workload,
        units::{Bytes, Uptime},
    },
    snapshot::Warning,
};

/// The node has been up for this long, so its first cgroups are past their start-up.
const UPTIME_SECONDS: u64 = 1000;

/// A cgroup whose last name is one of these holds that daemon.
const DAEMONS: [&str; 3] = ["kubelet", "containerd", "etcd"];

pub struct Script {
    pub sample: Sample,
    pub engine: Engine,
    /// Since the script began.
    pub second: u64,
    /// The seconds from one sample to the next.
    pub interval: u64,
    added: u64,
}

impl Script {
    /// A node of 8 GiB with the disks `sda` and `sdb`. `paths` come depth first.
    pub fn new(paths: &[&str]) -> Self {
        let disk = |name: &str| Disk { name: name.to_owned(), ..Disk::default() };
        let sample = Sample {
            memory: Some(Memory { total: Bytes::mib(8192), ..Memory::default() }),
            disks: vec![disk("sda"), disk("sdb")],
            ..Sample::default()
        };
        let mut script =
            Self { sample, engine: Engine::default(), second: 0, interval: 1, added: 0 };
        ["/"].iter().chain(paths).for_each(|path| script.add(path));
        script
    }

    /// Adds a cgroup at the end. One that is added while the script runs is born then.
    pub fn add(&mut self, path: &str) {
        let cgroups = &mut self.sample.cgroups;
        let depth = path.split('/').filter(|name| !name.is_empty()).count() as u16;
        if let Some(parent) = cgroups.iter_mut().rfind(|cgroup| cgroup.info.depth < depth) {
            let holds_pods = parent.info.workload.cgroup == "/kubepods";
            Arc::make_mut(&mut parent.info).role =
                if holds_pods { Role::PodGroup } else { Role::Group };
        }
        let name = path.rsplit('/').next().unwrap_or_default();
        let workload = match path.starts_with("/kubepods/") {
            true => Workload::container("shop", name, "app"),
            false => Workload::at_path(path),
        };
        let born = if self.second > 0 {
            Uptime::from_secs(UPTIME_SECONDS + self.second)
        } else {
            Uptime(0)
        };
        self.added += 1;
        let id = CgroupId(99 + self.added);
        cgroups.push(Cgroup {
            info: Arc::new(CgroupInfo {
                id,
                depth,
                workload: workload.into(),
                born,
                role: Role::Plain,
            }),
            daemon: DAEMONS.contains(&name).then(|| name.to_owned()),
            detail: Some(Detail::default()),
            ..Cgroup::default()
        });
    }

    pub fn remove(&mut self, name: &str) {
        let id = self.cgroup(name).info.id;
        self.sample.cgroups.retain(|cgroup| cgroup.info.id != id);
    }

    pub fn sets_node_condition(&self) -> bool {
        self.engine
            .tracker
            .incidents
            .iter()
            .any(|it| it.sets_node_condition(self.engine.history.at))
    }

    /// By its last name.
    pub fn cgroup(&mut self, name: &str) -> &mut Cgroup {
        let is_named = |cgroup: &&mut Cgroup| {
            let workload = &cgroup.info.workload;
            workload.pod.as_deref().or(workload.cgroup.rsplit('/').next()) == Some(name)
        };
        self.sample.cgroups.iter_mut().find(is_named).expect("the script has that cgroup")
    }

    pub fn own(&mut self, name: &str) -> &mut MemoryBreakdown {
        &mut self.cgroup(name).detail.get_or_insert_default().own
    }

    pub fn memory(&mut self) -> &mut Memory {
        self.sample.memory.get_or_insert_default()
    }

    /// A second in which it reads its working set back in, and waits for that.
    pub fn thrash(&mut self, name: &str) {
        let counters = &mut self.cgroup(name).counters;
        counters.add(Counter::WaitMemory, 900_000);
        counters.add(Counter::RefaultedBytes, Bytes::mib(10).0);
    }

    /// Lets `act` set each of so many seconds, which it is given from zero. Returns each sample's
    /// warnings.
    pub fn play(&mut self, seconds: u64, mut act: impl FnMut(u64, &mut Self)) -> Vec<Vec<Warning>> {
        let interval = self.interval as usize;
        let play = |second| {
            self.sample.at = Uptime::from_secs(UPTIME_SECONDS + self.second);
            act(second, self);
            self.add_up();
            self.engine.step(&self.sample);
            self.second += self.interval;
            self.engine.tracker.incidents.iter().map(Warning::of).collect()
        };
        (0..seconds).step_by(interval).map(play).collect()
    }

    /// As `play`, but returns the first warning above `info`.
    pub fn first_alarm(
        &mut self,
        seconds: u64,
        act: impl FnMut(u64, &mut Self),
    ) -> Option<Warning> {
        self.play(seconds, act).into_iter().flatten().find(Warning::is_alarm)
    }

    fn add_up(&mut self) {
        // For each depth: the sum of the subtrees there whose parent has not come yet.
        let mut sums = [MemoryBreakdown::default(); 8];
        for cgroup in self.sample.cgroups.iter_mut().rev() {
            let depth = usize::from(cgroup.info.depth);
            cgroup.detail.iter_mut().for_each(|detail| detail.read_at = self.sample.at);
            let own = cgroup.detail.unwrap_or_default().own;
            let subtree = own.plus(std::mem::take(&mut sums[depth + 1]));
            sums[depth] = sums[depth].plus(subtree);
            cgroup.usage = (depth > 0).then(|| subtree.pinned() + subtree.cache);
        }
        let (memory, all) = (self.memory(), sums[0]);
        memory.breakdown = all;
        memory.free =
            memory.total - all.pinned() - all.cache - memory.shrinkable - memory.set_aside.total();
    }
}
