//! The sampler's end of the recorder. It encodes, and never waits for the disk.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{
    block::{Checkpoint, Entry, Origin, append},
    changes::Changes,
    frame::Content,
    queue::{Draft, RecorderState, Shared},
};
use crate::{
    detectors::Severity,
    engine::Engine,
    incidents::Event,
    sample::{Cgroup, Pod, Pods, Sample, units::Uptime},
};

/// A block starts with a whole sample, so a longer one is cheaper. But it is what a
/// reset loses, so under a warning it is short, and synced.
const CALM_BLOCK: Duration = Duration::from_secs(20);
const WARNED_BLOCK: Duration = Duration::from_secs(5);

/// How much a restarted agent has to replay at most.
const SEGMENT: Duration = Duration::from_secs(600);

pub struct Tape {
    shared: Arc<Shared>,
    origin: Origin,
    /// As of the open block's last entry.
    cgroups: Vec<Cgroup>,
    block_began: Uptime,
    segment_began: Option<Uptime>,
}

impl Tape {
    pub(super) fn new(shared: Arc<Shared>, origin: Origin) -> Self {
        Self {
            shared,
            origin,
            cgroups: Vec::new(),
            block_began: Uptime::default(),
            segment_began: None,
        }
    }

    pub fn state(&self) -> RecorderState {
        self.shared.lock().state()
    }

    /// Steps the engine, and records the sample and what came of it.
    pub fn step(&mut self, engine: &mut Engine, sample: &Sample) -> Vec<Event> {
        let mut queue = self.shared.lock();
        if queue.closed {
            return engine.step(sample);
        }
        let draft = |content| {
            let mut draft = Draft { content, bytes: Vec::new(), samples: 0, sync: false };
            append(&mut draft.bytes, &self.origin);
            draft
        };
        if queue.open.is_none() {
            let is_due = self.segment_began.is_none_or(|began| sample.at.since(began) >= SEGMENT);
            // Behind a stuck disk, checkpoints would push the samples out of the queue.
            if is_due || (queue.wants_checkpoint && queue.waiting.is_empty()) {
                queue.wants_checkpoint = false;
                let (mut checkpoint, previous_boot) =
                    (draft(Content::Checkpoint), queue.state.previous_boot.clone());
                append(
                    &mut checkpoint.bytes,
                    Checkpoint { engine: Cow::Borrowed(engine), wall: sample.wall, previous_boot },
                );
                queue.push(checkpoint);
                self.segment_began = Some(sample.at);
                self.shared.changed.notify_all();
            }
            self.cgroups.clear();
            self.block_began = sample.at;
        }

        let events = engine.step(sample);
        let cgroups = Changes::between(&mut self.cgroups, &sample.cgroups);
        let block = queue.open.get_or_insert_with(|| draft(Content::Samples));
        append(
            &mut block.bytes,
            Entry {
                sample: Some(with_culprits_only(sample, engine, &events)),
                cgroups,
                events: events.clone(),
            },
        );
        block.samples += 1;
        self.origin.sequence += 1;

        let is_news = events.iter().any(|event| {
            event.warning.finding.severity > Severity::Info
                || event.change == crate::incidents::Change::Eased
        });
        let is_warned =
            engine.tracker.warnings().any(|warning| warning.finding.severity > Severity::Info);
        if is_news
            || sample.at.since(self.block_began)
                >= if is_warned { WARNED_BLOCK } else { CALM_BLOCK }
        {
            queue.seal(is_news || is_warned);
            self.shared.changed.notify_all();
        }
        events
    }
}

/// Of all the pods that Kubernetes knows, a replay needs only the culprits.
fn with_culprits_only<'a>(
    sample: &'a Sample,
    engine: &Engine,
    events: &[Event],
) -> Cow<'a, Sample> {
    let is_culprit = |pod: &&Pod| {
        let warnings = engine.tracker.warnings().chain(events.iter().map(|event| &event.warning));
        warnings
            .filter_map(|warning| warning.finding.culprit.as_ref())
            .any(|culprit| pod.holds(culprit))
    };
    let mut sample = Cow::Borrowed(sample);
    if sample.kubernetes.is_some()
        && let Some(kubernetes) = &mut sample.to_mut().kubernetes
    {
        kubernetes.pods =
            Arc::new(Pods(kubernetes.pods.0.iter().filter(is_culprit).cloned().collect()));
    }
    sample
}
