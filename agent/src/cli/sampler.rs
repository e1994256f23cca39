//! The sampling thread. It never touches a disk, forks or waits on a log line.

use std::{sync::Arc, thread, time::Duration};

use anyhow::Result;
use tokio::sync::watch;

use crate::{
    engine::Engine,
    outputs::{http::Latest, log::Journal},
    recording::Tape,
    runtime::{clock::monotonic, remote::Health, threads},
    sample::{Problem, Source, SourceState},
    snapshot::{Snapshot, Snapshots},
    sources::{Sources, kubernetes::Watcher},
};

/// What a sample holds that does not come from the kernel.
pub struct Surroundings {
    pub node: String,
    pub kubernetes: Option<Watcher>,
    /// The servers that the agent was told to talk to.
    pub remotes: Vec<Health>,
}

pub struct Sampler {
    sources: Sources,
    surroundings: Surroundings,
    engine: Engine,
    tape: Option<Tape>,
    snapshots: Snapshots,
    journal: Journal,
}

impl Sampler {
    pub fn new(
        sources: Sources,
        surroundings: Surroundings,
        engine: Engine,
        tape: Option<Tape>,
        max_cgroups: usize,
    ) -> Self {
        Self {
            sources,
            surroundings,
            engine,
            tape,
            snapshots: Snapshots::new(max_cgroups),
            journal: Journal::default(),
        }
    }

    /// Takes the first sample at once, so that there is always a snapshot to serve.
    pub fn spawn(mut self) -> Result<Latest> {
        let (publish, latest) = watch::channel(self.tick());
        let sample = move || {
            loop {
                thread::sleep(until_next_tick(monotonic()));
                if publish.send(self.tick()).is_err() {
                    return;
                }
            }
        };
        threads::spawn("sampler", sample)?;
        Ok(latest)
    }

    fn tick(&mut self) -> Arc<Snapshot> {
        let mut sample = self.sources.sample(monotonic().into(), None);
        sample.node = Some(self.surroundings.node.clone());
        sample.kubernetes =
            self.surroundings.kubernetes.as_mut().and_then(|watcher| watcher.read(&sample));
        sample.sources.extend(self.surroundings.remotes.iter().filter_map(Health::state));
        let recorder = self.tape.as_ref().map(Tape::state);
        let problem = recorder.as_ref().map(|recorder| recorder.problem.clone().map(Problem::new));
        sample
            .sources
            .extend(problem.map(|problem| SourceState { name: Source::Recorder, problem }));
        let events = match &mut self.tape {
            Some(tape) => tape.step(&mut self.engine, &sample),
            None => self.engine.step(&sample),
        };
        let snapshot = self.snapshots.take(sample, &self.engine, &events, recorder);
        self.journal.write(&snapshot, &events);
        snapshot
    }
}

/// Ticks fall early in each second, so that jitter puts no two in the same one.
fn until_next_tick(now: Duration) -> Duration {
    Duration::from_secs(now.as_secs() + 1) + Duration::from_millis(50) - now
}
