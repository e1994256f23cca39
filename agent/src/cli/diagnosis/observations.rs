//! Runs the agent's own sources for a moment, so that `doctor` cannot disagree with it.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    thread::sleep,
    time::Duration,
};

use anyhow::Result;
use rustix::thread::{CapabilitySet, capabilities};

use crate::{
    history::History,
    runtime::{clock::monotonic, locked_memory},
    sample::{Counter, Problem, Sample, Source, units::Bytes},
    sources::{Host, Sources},
};

/// Pod names and `memory.stat` are read on other threads, and can arrive a sample late. So samples
/// are taken until every cgroup has been read, within these bounds. All three are guesses.
const LEAST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 25;
const PAUSE: Duration = Duration::from_millis(150);

pub struct Observations {
    pub sample: Sample,
    pub history: History,
    /// Why the agent could not lock itself in memory.
    pub lock_problem: Option<Problem>,
    /// False with `--no-ebpf`.
    pub use_ebpf: bool,
    /// It may read `wchan` of any thread.
    pub may_trace: bool,
    /// The kernel shows the addresses of its functions, so a stack can be read.
    pub sees_symbols: bool,
    /// What reclaim leaves to systemd's services. `None` where there is no such setting.
    pub protected: Option<Bytes>,
}

impl Observations {
    pub fn gather(host_root: &Path, use_ebpf: bool) -> Result<Self> {
        locked_memory::prepare();
        let lock_problem = locked_memory::lock_code().err();
        let mut sources = Sources::start(Host::open(host_root, use_ebpf)?)?;
        let (mut sample, mut history) = (Sample::default(), History::default());
        for taken in 1..=MOST_SAMPLES {
            sample = sources.sample(monotonic().into(), None);
            history.record(&sample);
            let is_read = sample
                .cgroups
                .iter()
                .all(|it| it.detail.is_some() || it.usage.is_none() || it.info.depth == 0);
            if taken >= LEAST_SAMPLES && is_read {
                break;
            }
            sleep(PAUSE);
        }

        let protection = |file| {
            let text =
                std::fs::read_to_string(host_root.join("sys/fs/cgroup/system.slice").join(file));
            // The one value that is no number is `max`.
            text.ok().map(|text| Bytes(text.trim().parse().unwrap_or(u64::MAX)))
        };
        let protected = protection("memory.min").max(protection("memory.low"));
        let (may_trace, sees_symbols) = (may_trace(), sees_symbols(host_root));
        Ok(Self { sample, history, lock_problem, use_ebpf, may_trace, sees_symbols, protected })
    }

    pub fn is_up(&self, source: Source) -> bool {
        self.sample.sources.iter().any(|state| state.name == source && state.is_up())
    }

    /// Whether any cgroup has this counter.
    pub fn counts(&self, counter: Counter) -> bool {
        self.sample.cgroups.iter().any(|cgroup| cgroup.counters.get(counter).is_some())
    }
}

fn may_trace() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE))
}

/// Without CAP_SYSLOG, every address reads as zero.
fn sees_symbols(host_root: &Path) -> bool {
    let table = File::open(host_root.join("proc/kallsyms")).map(BufReader::new);
    let mut lines = table.into_iter().flat_map(BufRead::lines).map_while(Result::ok);
    let function = lines.find(|line| line.contains(" T "));
    function.is_some_and(|line| !line.trim_start_matches('0').starts_with(' '))
}
