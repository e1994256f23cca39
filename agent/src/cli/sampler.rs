//! The sampling thread. It never touches a disk, forks or waits on a log line.

use std::{sync::Arc, thread, time::Duration};

use anyhow::Result;
use tokio::sync::watch;

use crate::{
    engine::Engine,
    outputs::{http::Latest, log::ChangeLog},
    recording::Encoder,
    runtime::{clock::monotonic, remote::Health, threads},
    sample::{Problem, Source, SourceState},
    snapshot::{Snapshot, Snapshots},
    sources::{Sources, kubernetes::Watcher},
};

/// What a sample holds that does not come from the kernel.
pub struct OtherSources {
    pub node: String,
    pub kubernetes: Option<Watcher>,
    /// The servers that the agent was told to talk to.
    pub remotes: Vec<Health>,
}

pub struct Sampler {
    sources: Sources,
    others: OtherSources,
    engine: Engine,
    encoder: Option<Encoder>,
    snapshots: Snapshots,
    log: ChangeLog,
}

impl Sampler {
    pub fn new(
        sources: Sources,
        others: OtherSources,
        engine: Engine,
        encoder: Option<Encoder>,
        max_cgroups: usize,
    ) -> Self {
        Self {
            sources,
            others,
            engine,
            encoder,
            snapshots: Snapshots::new(max_cgroups),
            log: ChangeLog::default(),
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
        let spare = self.engine.levels.memory.map(|level| level.spare);
        let mut sample = self.sources.sample(monotonic().into(), spare);
        sample.node = Some(self.others.node.clone());
        sample.kubernetes =
            self.others.kubernetes.as_mut().and_then(|watcher| watcher.read(&sample));
        if let Some(watcher) = &mut self.others.kubernetes {
            watcher.annotate(&mut sample.cgroups);
        }
        sample.sources.extend(self.others.remotes.iter().filter_map(Health::state));
        let recorder = self.encoder.as_ref().map(Encoder::state);
        let problem = recorder.as_ref().map(|recorder| recorder.problem.clone().map(Problem::new));
        sample
            .sources
            .extend(problem.map(|problem| SourceState { name: Source::Recorder, problem }));
        if let Some(encoder) = &mut self.encoder {
            encoder.before(&sample, &self.engine.history, &self.engine.tracker.incidents);
        }
        let events = self.engine.step(&sample);
        if let Some(encoder) = &mut self.encoder {
            encoder.after(&sample, &self.engine.tracker.incidents, &events);
        }
        let snapshot = self.snapshots.take(sample, &self.engine, &events, recorder);
        self.log.write(&snapshot);
        snapshot
    }
}

/// Ticks fall early in each second, so that jitter puts no two in the same one.
fn until_next_tick(now: Duration) -> Duration {
    Duration::from_secs(now.as_secs() + 1) + Duration::from_millis(50) - now
}
