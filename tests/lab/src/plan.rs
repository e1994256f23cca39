//! What a guest is to do. The host writes it to the guest's disk.

use serde::{Deserialize, Serialize};

pub const MIB: usize = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub cgroups: Cgroups,
    pub agent_flags: Vec<String>,
    /// Run the ground-truth checks and nothing else.
    pub truth: bool,
    /// Run `foreshock doctor` once the actors are there.
    pub doctor: bool,
    /// Measure the agent beside crowds of threads, and nothing else.
    pub crowds: bool,
    /// A limit on all pods together.
    pub kubepods_limit_mib: Option<usize>,
    /// A limit on all system services together.
    pub system_limit_mib: Option<usize>,
    pub hardware: Hardware,
    /// The scenario starts as soon as the agent answers, while the actors page in.
    pub starts_at_boot: bool,
    pub actors: Vec<Actor>,
    /// Record on the volume, and not on the root disk.
    pub records_on_volume: bool,
    /// What happens to the node, and how many seconds after the start.
    pub faults: Vec<(f64, Fault)>,
    /// Run earlyoom and node_exporter, and report what the other peers look at.
    pub peers: bool,
    pub swap: Option<Swap>,
    /// Swapped pages go to zswap's compressed pool first.
    pub zswap: bool,
    pub volume: Volume,
    /// The stand-in kubelet syncs a file on the volume too.
    pub beat_on_volume: bool,
    /// Files under `/proc/sys`, and their values.
    pub sysctls: Vec<(String, String)>,
    /// The pods outweigh the daemons for CPU time, and the agent is one of them.
    pub pods_outweigh_daemons: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub memory_mib: usize,
    /// Each of two NUMA nodes has one CPU and half of the memory.
    pub numa: bool,
    pub root_iops: u32,
    /// The MiB a second that the root disk writes, if that is less than it reads.
    pub root_write_mib: Option<f64>,
    /// Of each disk under the volume.
    pub volume_iops: u32,
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            memory_mib: 768,
            numa: false,
            root_iops: 300,
            root_write_mib: None,
            volume_iops: 600,
        }
    }
}

/// What the filesystem at `/volume` is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Volume {
    #[default]
    Disk,
    /// A linear map of the disk, which can be suspended.
    DeviceMapper,
    /// An md mirror of two disks.
    Raid1,
}

impl Volume {
    pub fn device(self) -> &'static str {
        match self {
            Self::Disk => "/dev/vdb",
            Self::DeviceMapper => "/dev/dm-0",
            Self::Raid1 => "/dev/md0",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Swap {
    OnRoot { mib: usize },
    OnVolume { mib: usize },
    Zram { mib: usize },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fault {
    SuspendVolume,
    FreezeVolume,
    ThawVolume,
    StepClock { seconds: i64 },
    Pause(Workload),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Cgroups {
    V1,
    /// v1 controllers beside an empty v2 tree.
    Hybrid,
    #[default]
    V2,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    pub workload: Workload,
    pub limit_mib: Option<usize>,
    /// Its `memory.high`.
    pub high_mib: Option<usize>,
    /// Its `cpuset.mems`.
    pub numa_node: Option<usize>,
    /// Seconds after the scenario's start. Without it, the actor is there before.
    pub arrives: Option<f64>,
    /// It keeps this much of a file of its own mapped and hot, as programs do.
    pub hot_mib: usize,
    /// It keeps that file hot with `read`, and does not map it.
    pub hot_is_read: bool,
    /// It holds this much from its first moment.
    pub heap_mib: usize,
    /// It uses its whole heap all the time, so swapping it out does not help.
    pub heap_is_hot: bool,
    /// The share of each page of its heap that is random, and so does not compress.
    pub incompressible: f64,
    /// It has read this much cache once, before the start.
    pub cold: Option<Cold>,
    /// What it does from the scenario's start.
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workload {
    Pod(String),
    Service(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Serve,
    /// The stand-in kubelet, whose late beat marks the onset.
    Beat,
    /// Grows its heap, for ever or by so much.
    Grow {
        mib_per_second: f64,
        by_mib: Option<usize>,
    },
    /// Grows from many threads. Over `memory.high` the kernel puts each thread that
    /// allocates to sleep for up to 2 s, and the others go on.
    GrowInThreads {
        mib_per_second: f64,
        threads: usize,
    },
    /// Touches ever more of one shared anonymous mapping, as PostgreSQL does with its buffers.
    GrowShared {
        mib_per_second: f64,
    },
    /// Grows, and on top of that makes garbage that it frees every so often.
    Sawtooth {
        mib_per_second: f64,
        garbage_mib: f64,
        period_seconds: f64,
    },
    /// Starts threads that each keep a heap of their own in use, as a server under
    /// rising load does. So it keeps growing while it thrashes.
    GrowHotHeaps {
        mib_per_second: f64,
    },
    /// Runs each job in a new cgroup under `jobs.service`. Each leaves a file in
    /// tmpfs, so its cgroup is removed but cannot die.
    LeaveCgroups {
        mib_per_second: f64,
    },
    FillTmpfs {
        mib_per_second: f64,
    },
    /// Fills socket buffers, which are slab that cannot be reclaimed.
    FillSlab {
        mib_per_second: f64,
    },
    StartThreads {
        per_second: f64,
    },
    /// Starts one more thread each second that syncs a file to the volume.
    WriteVolume,
    /// Reads the root disk through the page cache.
    Stream {
        mib_per_second: f64,
    },
    /// Exits, and so is restarted in a new cgroup.
    Exit {
        after_seconds: f64,
    },
    /// So many threads each do the same, without pause.
    Parallel {
        threads: usize,
        load: Load,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load {
    Spin,
    /// Runs short processes that compute and allocate.
    Compile,
    /// Reads random pages of the root disk.
    ReadDirect,
    /// Writes random pages of the volume's device.
    WriteDirect,
    WriteBuffered,
    /// Touches random pages of 200 MiB of a mapped disk. Different regions share no pages.
    PageFaults {
        on_volume: bool,
        region: usize,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cold {
    Read { mib: usize },
    Mapped { mib: usize },
}

impl Actor {
    pub fn new(workload: Workload, work: Work) -> Self {
        Self {
            workload,
            limit_mib: None,
            high_mib: None,
            numa_node: None,
            arrives: None,
            hot_mib: 0,
            hot_is_read: false,
            heap_mib: 0,
            heap_is_hot: false,
            incompressible: 0.0,
            cold: None,
            work,
        }
    }

    pub fn pod(name: impl Into<String>, work: Work) -> Self {
        Self::new(Workload::Pod(name.into()), work)
    }

    pub fn service(name: &str, work: Work) -> Self {
        Self::new(Workload::Service(name.into()), work)
    }

    pub fn hot(self, hot_mib: usize) -> Self {
        Self { hot_mib, ..self }
    }

    pub fn heap(self, heap_mib: usize) -> Self {
        Self { heap_mib, ..self }
    }

    pub fn incompressible(self, incompressible: f64) -> Self {
        Self { incompressible, ..self }
    }

    pub fn cold(self, cold: Cold) -> Self {
        Self { cold: Some(cold), ..self }
    }

    pub fn limit(self, mib: usize) -> Self {
        Self { limit_mib: Some(mib), ..self }
    }

    pub fn arrives(self, seconds: f64) -> Self {
        Self { arrives: Some(seconds), ..self }
    }

    pub fn hot_file(&self) -> String {
        format!("data/{}.hot", self.workload.name())
    }
}

impl Workload {
    pub fn name(&self) -> &str {
        let (Self::Pod(name) | Self::Service(name)) = self;
        name
    }

    /// The `cgroup` label that the agent must give it.
    pub fn label(&self) -> String {
        match self {
            Self::Pod(name) => format!("lab/{name}/app"),
            Self::Service(name) => format!("/system.slice/{name}.service"),
        }
    }
}

/// What a guest tells the host: one JSON line on the console, after an `@`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Signal {
    /// The workloads have been level for half a minute, and the scenario starts.
    Start,
    Beat,
    ForkFailed,
    Reading(crate::peers::Reading),
    /// earlyoom would have killed something.
    EarlyOom,
    Check(crate::truth::Check),
    /// What `foreshock doctor --json` printed.
    Doctor(String),
    /// A line for the reader.
    Note(String),
    Done,
    Failed(String),
}

impl Signal {
    pub fn send(&self) {
        use std::io::Write;
        let line = format!("@{}\n", serde_json::to_string(self).expect("a signal is plain data"));
        let _ = std::io::stdout().write_all(line.as_bytes());
    }

    pub fn parse(line: &str) -> Option<Self> {
        if line.contains("low memory! at or below") {
            return Some(Self::EarlyOom);
        }
        serde_json::from_str(line.split_once('@')?.1).ok()
    }
}
