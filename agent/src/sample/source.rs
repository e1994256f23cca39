//! The sources of a sample, and whether each works.

use minicbor::{Decode, Encode};
use strum::{Display, EnumString, IntoStaticStr};

/// Its name in snake case is the `source` of metrics, of `/status` and of `doctor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Memory,
    Paging,
    Psi,
    Tasks,
    Disks,
    Cgroups,
    CgroupStats,
    Names,
    Ebpf,
    Threads,
    Daemons,
    Alertmanager,
    Kubernetes,
    KubernetesWrites,
    Recorder,
    /// Only `doctor` reports this and the next. Both depend on privileges alone.
    WaitSites,
    LockedMemory,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct SourceState {
    #[n(0)]
    pub name: String,
    /// What is wrong and how to fix it. `None` while the source works.
    #[n(1)]
    pub problem: Option<String>,
}
