//! The model itself. Amounts are bytes, and times are seconds since boot.

use std::sync::Arc;

use foreshock::sample::{
    Cgroup, CgroupId, CgroupInfo, Counter, Counters, Detail, Memory, MemoryBreakdown, Paging, Role,
    Sample, Workload,
    units::{Bytes, Uptime, WallTime},
};

pub const GIB: f64 = (1u64 << 30) as f64;

pub struct Pod {
    pub name: String,
    /// When it runs. Its heap is a function of its age.
    pub lives: std::ops::Range<u64>,
    pub heap: Box<dyn FnMut(f64) -> f64 + Send>,
    /// At its limit it is killed, and starts again in a new cgroup.
    pub limit: Option<f64>,
    /// Mapped cache that it cannot do without.
    pub hot: f64,
    /// Bytes a second that it reads once and never again.
    pub reads: f64,
    /// The share of its cold cache that looks warm, being mapped or active.
    pub looks_warm: f64,
}

impl Pod {
    pub fn new(name: impl Into<String>, heap: impl FnMut(f64) -> f64 + Send + 'static) -> Self {
        Self {
            name: name.into(),
            lives: 0..u64::MAX,
            heap: Box::new(heap),
            limit: None,
            hot: 0.0,
            reads: 0.0,
            looks_warm: 0.0,
        }
    }
}

struct Running {
    pod: Pod,
    info: Arc<CgroupInfo>,
    heap: f64,
    cold: f64,
    counters: Counters,
}

pub struct Node {
    pub memory: f64,
    pub kubepods_limit: Option<f64>,
    /// Pods that have not started yet, the next one last.
    waiting: Vec<Pod>,
    running: Vec<Running>,
    top: [Arc<CgroupInfo>; 2],
    second: u64,
    last_id: u64,
    reclaimed: f64,
    refaulted: f64,
    /// The hot cache that does not fit.
    missing: f64,
}

impl Node {
    /// The kernel's own use, and its watermarks, as shares of the memory.
    const KERNEL: f64 = 0.02;
    const RESERVE: f64 = 0.005;

    pub fn new(memory: f64, mut pods: Vec<Pod>) -> Self {
        pods.sort_by_key(|pod| std::cmp::Reverse(pod.lives.start));
        let group = |depth, path| {
            let workload = Arc::new(Workload::at_path(path));
            Arc::new(CgroupInfo {
                id: CgroupId(depth),
                depth: depth as u16,
                workload,
                role: Role::PodGroup,
                born: Uptime(0),
            })
        };
        Self {
            memory,
            kubepods_limit: None,
            waiting: pods,
            running: Vec::new(),
            top: [group(0, "/"), group(1, "/kubepods")],
            second: 0,
            last_id: 1,
            reclaimed: 0.0,
            refaulted: 0.0,
            missing: 0.0,
        }
    }

    /// What all pods together can have.
    pub fn room(&self) -> f64 {
        (self.memory * (1.0 - Self::KERNEL - Self::RESERVE))
            .min(self.kubepods_limit.unwrap_or(f64::MAX))
    }

    pub fn is_stalled(&self) -> bool {
        self.missing > 0.0
    }

    pub fn advance(&mut self, second: u64) -> Sample {
        let elapsed = (second - std::mem::replace(&mut self.second, second)) as f64;
        self.running.retain(|running| running.pod.lives.contains(&second));
        while let Some(pod) = self.waiting.pop_if(|pod| pod.lives.start <= second) {
            self.start(pod);
        }
        for running in &mut self.running {
            let age = Uptime::from_secs(second).since(running.info.born).as_secs_f64();
            running.heap = (running.pod.heap)(age).max(0.0);
            let under_limit =
                running.pod.limit.unwrap_or(f64::MAX) - running.heap - running.pod.hot;
            running.cold = (running.cold + running.pod.reads * elapsed).min(under_limit.max(0.0));
        }
        let over_limit = |running: &mut Running| {
            running.pod.limit.is_some_and(|limit| running.heap + running.pod.hot > limit)
        };
        for killed in self.running.extract_if(.., over_limit).collect::<Vec<_>>() {
            self.start(killed.pod);
        }
        self.reclaim(elapsed);
        self.sample()
    }

    /// As when the agent restarts.
    pub fn reset_counters(&mut self) {
        self.running
            .iter_mut()
            .for_each(|running| running.counters = running.counters.since(&running.counters));
    }

    fn start(&mut self, pod: Pod) {
        self.last_id += 1;
        let workload = Arc::new(Workload::container("sim", &pod.name, "app"));
        let born = Uptime::from_secs(self.second);
        let info = Arc::new(CgroupInfo {
            id: CgroupId(self.last_id),
            depth: 2,
            workload,
            role: Role::Plain,
            born,
        });
        let mut counters = Counters::default();
        counters.add(Counter::RefaultedBytes, 0);
        self.running.push(Running { pod, info, heap: 0.0, cold: 0.0, counters });
    }

    fn reclaim(&mut self, elapsed: f64) {
        let needed = self.sum(|running| running.heap + running.pod.hot);
        let cold = self.sum(|running| running.cold);
        let kept = (self.room() - needed).clamp(0.0, cold);
        self.missing = (needed - self.room()).max(0.0);
        let mut reclaimed = cold - kept;
        for running in &mut self.running {
            running.cold *= kept / cold.max(1.0);
            // Everybody waits for a disk now and then.
            running
                .counters
                .add(Counter::WaitIo, (running.pod.reads.min(1e8) * elapsed * 1e-3) as u64);
            if self.missing > 0.0 && running.pod.hot > 0.0 {
                let refaulted = running.pod.hot * 0.05 * elapsed;
                running.counters.add(Counter::RefaultedBytes, refaulted as u64);
                running.counters.add(Counter::WaitMemory, (0.8 * elapsed * 1e6) as u64);
                self.refaulted += refaulted;
                reclaimed += refaulted;
            }
        }
        if self.kubepods_limit.is_none() {
            self.reclaimed += reclaimed;
        }
    }

    fn sum(&self, amount: impl Fn(&Running) -> f64) -> f64 {
        self.running.iter().map(amount).sum()
    }

    fn sample(&self) -> Sample {
        let (at, bytes) = (Uptime::from_secs(self.second), |amount: f64| Bytes(amount as u64));
        let hot_kept = (1.0 - self.missing / self.sum(|running| running.pod.hot).max(1.0)).max(0.0);
        let mut cgroups: Vec<_> = self
            .top
            .iter()
            .map(|info| Cgroup { info: info.clone(), ..Cgroup::default() })
            .collect();
        let mut all = MemoryBreakdown::default();
        for Running { pod, info, heap, cold, counters } in &self.running {
            let (hot, anon) = (pod.hot * hot_kept, bytes(*heap));
            let warm = bytes(hot + cold * pod.looks_warm);
            let own = MemoryBreakdown {
                anon,
                cache: bytes(hot + cold),
                mapped: bytes(hot),
                active: warm,
                ..MemoryBreakdown::default()
            };
            all = all.plus(own);
            cgroups.push(Cgroup {
                info: info.clone(),
                usage: Some(own.anon + own.cache),
                limit: pod.limit.map(bytes),
                detail: Some(Detail { read_at: at, own, is_estimate: false }),
                counters: *counters,
                ..Cgroup::default()
            });
        }
        let kubepods = &mut cgroups[1];
        (kubepods.usage, kubepods.limit) =
            (Some(all.anon + all.cache), self.kubepods_limit.map(bytes));
        kubepods.detail = Some(Detail { read_at: at, ..Detail::default() });

        all.kernel = bytes(self.memory * Self::KERNEL);
        let (total, reserve) = (bytes(self.memory), Some(bytes(self.memory * Self::RESERVE)));
        Sample {
            at,
            wall: WallTime(self.second),
            memory: Some(Memory {
                total,
                free: total - all.pinned() - all.cache,
                reserve,
                breakdown: all,
                ..Memory::default()
            }),
            paging: Paging {
                reclaimed: Some(bytes(self.reclaimed)),
                refaulted: Some(bytes(self.refaulted)),
                ..Paging::default()
            },
            cgroups,
            ..Sample::default()
        }
    }
}
