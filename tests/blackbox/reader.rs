//! Runs the sources on a host tree, in this process.

use foreshock::{
    sample::{
        Cgroup, Sample,
        units::{Bytes, Uptime},
    },
    sources::{self, Sources},
};

use crate::{agent::eventually, host::Host};

/// Samples a host tree on a clock of its own, without waiting for it.
pub struct Reader(Sources, Uptime);

impl Reader {
    pub fn of(host: &Host) -> Option<Self> {
        let sources = Sources::start(sources::Host::open(&host.path(""), false).ok()?).unwrap();
        Some(Self(sources, Uptime::from_secs(1000)))
    }

    /// All that is read seldom is due each time.
    pub fn sample(&mut self) -> Sample {
        self.1.0 += 700_000;
        self.0.sample(self.1, None)
    }

    /// Workers can answer a tick late.
    #[track_caller]
    pub fn until(&mut self, holds: impl Fn(&Sample) -> bool) -> Sample {
        eventually(|| Some(self.sample()).filter(&holds)).expect("the sample never came")
    }
}

pub fn cgroup<'a>(sample: &'a Sample, name: &str) -> Option<&'a Cgroup> {
    let mut cgroups = sample.cgroups.iter();
    cgroups.find(|cgroup| cgroup.info.workload.cgroup == name && cgroup.detail.is_some())
}

pub fn is_up(sample: &Sample, name: &str) -> bool {
    sample.sources.iter().find(|source| source.name.name() == name).unwrap().is_up()
}

pub fn pages(count: u64) -> Bytes {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).unwrap().unwrap();
    Bytes(count * size as u64)
}
