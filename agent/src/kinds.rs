//! The kinds of warning, as one table. No other file lists them.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::sample::Source::{self, *};

/// Its name in snake case is the `kind` of alerts and of `/status`. Where findings of one cause
/// are equally severe, the kind that comes first here names the warning.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    MemoryExhaustion,
    MemoryThrash,
    LimitThrash,
    IoSaturation,
    WritebackBacklog,
    TasksStuck,
    PidExhaustion,
    CpuStarvation,
}

/// Kinds of one family can have one cause and turn into each other, as a leak ends in thrash.
/// One culprit has one warning in each family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Memory,
    Disk,
    Hang,
    Pids,
    Cpu,
}

/// What a pool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    Pids,
}

pub struct Row {
    /// What stands for it in recordings. A tag is never changed or reused.
    pub tag: u32,
    pub family: Family,
    /// For a kind that is raised ahead of the harm, from the trend of a pool: the pool's
    /// resource, and the start of the headline that counts down.
    pub forecast: Option<(Resource, &'static str)>,
    /// At `critical` it sets the node condition, which gets nodes drained.
    pub sets_node_condition: bool,
    /// The culprit's memory is part of the cause, so the views show it.
    pub is_about_memory: bool,
    /// The headline while the harm goes on.
    pub title: &'static str,
    /// The headline once the cause has stopped.
    pub past_title: &'static str,
    /// For `doctor`: what its detector sees when it works in full.
    pub sees: &'static str,
    /// For `doctor`: it is blind unless one source of each of these groups works.
    pub needs: &'static [&'static [Source]],
    /// For `doctor`: other sources, and what is lost without each.
    pub uses: &'static [(Source, &'static str)],
}

/// Stalls come from the probes, or else from the threads' states in procfs.
const STALLS: &[Source] = &[Ebpf, Threads];

const CULPRIT: (Source, &str) = (CgroupStats, "it names no culprit");
const SHORT_STALLS: (Source, &str) = (Ebpf, "short stalls can be missed");
const DAEMONS: (Source, &str) = (Daemons, "harm to the daemons is not told from other harm");

impl Kind {
    pub const fn row(self) -> Row {
        match self {
            Self::MemoryExhaustion => Row {
                tag: 0,
                family: Family::Memory,
                forecast: Some((Resource::Memory, "Memory runs out")),
                sets_node_condition: true,
                is_about_memory: true,
                title: "Memory has run out",
                past_title: "Memory was running out",
                sees: "forecasts the end of the headroom",
                needs: &[&[Memory]],
                uses: &[(Cgroups, CULPRIT.1)],
            },
            Self::MemoryThrash => Row {
                tag: 1,
                family: Family::Memory,
                forecast: None,
                sets_node_condition: true,
                is_about_memory: true,
                title: "Memory has run out, and workloads are thrashing",
                past_title: "Memory had run out, and workloads were thrashing",
                sees: "workloads that lose their working sets",
                needs: &[&[Memory], &[Paging], &[Cgroups], STALLS],
                uses: &[SHORT_STALLS, DAEMONS],
            },
            Self::LimitThrash => Row {
                tag: 2,
                family: Family::Disk,
                forecast: None,
                sets_node_condition: true,
                is_about_memory: true,
                title: "A workload is thrashing at its memory limit",
                past_title: "A workload was thrashing at its memory limit",
                sees: "thrash at a workload's own limit",
                needs: &[&[Cgroups], &[CgroupStats], STALLS],
                uses: &[SHORT_STALLS],
            },
            Self::IoSaturation => Row {
                tag: 3,
                family: Family::Disk,
                forecast: None,
                sets_node_condition: true,
                is_about_memory: false,
                title: "A disk is overloaded",
                past_title: "A disk was overloaded",
                sees: "a disk that delays the daemons",
                needs: &[&[Disks], &[Cgroups], STALLS],
                uses: &[(Ebpf, "blame goes by requests and not by time"), DAEMONS],
            },
            Self::WritebackBacklog => Row {
                tag: 4,
                family: Family::Disk,
                forecast: None,
                sets_node_condition: true,
                is_about_memory: false,
                title: "Writes are piling up behind a slow disk",
                past_title: "Writes were piling up behind a slow disk",
                sees: "dirty pages behind a slow disk",
                needs: &[&[Memory], &[Disks], &[Cgroups], STALLS],
                uses: &[CULPRIT, SHORT_STALLS, DAEMONS],
            },
            Self::TasksStuck => Row {
                tag: 5,
                family: Family::Hang,
                forecast: None,
                // One dead file server must not get a fleet drained.
                sets_node_condition: false,
                is_about_memory: false,
                title: "Threads are stuck, as on a hung volume",
                past_title: "Threads were stuck, as on a hung volume",
                sees: "hung mounts and devices",
                needs: &[STALLS],
                uses: &[(WaitSites, "it cannot say where they wait"), DAEMONS],
            },
            Self::PidExhaustion => Row {
                tag: 6,
                family: Family::Pids,
                forecast: Some((Resource::Pids, "Process IDs run out")),
                sets_node_condition: true,
                is_about_memory: false,
                title: "Process IDs have run out",
                past_title: "Process IDs were running out",
                sees: "forecasts the end of the process IDs",
                needs: &[&[Tasks]],
                uses: &[(Cgroups, CULPRIT.1)],
            },
            Self::CpuStarvation => Row {
                tag: 7,
                family: Family::Cpu,
                forecast: None,
                sets_node_condition: true,
                is_about_memory: false,
                title: "The node is starved of CPU",
                past_title: "The node was starved of CPU",
                sees: "daemons that get no CPU",
                needs: &[&[Daemons, Tasks]],
                uses: &[(Daemons, "it sees only steal"), CULPRIT],
            },
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub const fn family(self) -> Family {
        self.row().family
    }

    /// The kind that says that a resource is running out.
    pub fn exhaustion_of(resource: Resource) -> Self {
        let forecasts_it = |kind: &Self| kind.row().forecast.is_some_and(|(it, _)| it == resource);
        Self::VARIANTS.iter().copied().find(forecasts_it).expect("each resource has a row")
    }

    /// `None` for a kind that a later release added.
    pub fn from_tag(tag: u32) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|kind| kind.row().tag == tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tags_are_those_of_format_1() {
        let names: Vec<_> = (0..).map_while(Kind::from_tag).map(Kind::name).collect();
        let format_1 = "memory_exhaustion memory_thrash limit_thrash io_saturation \
            writeback_backlog tasks_stuck pid_exhaustion cpu_starvation";
        assert!(names.join(" ").starts_with(format_1), "{names:?}");
        assert_eq!(names.len(), Kind::VARIANTS.len(), "two kinds share a tag");
    }
}
