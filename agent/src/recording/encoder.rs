//! The sampler's end of the recorder. It encodes blocks, and never waits for the disk.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{
    block::{Entry, Origin, append},
    changes::Changes,
    checkpoint::StoredCheckpoint,
    frame::Content,
    queue::{Block, Shared},
};
use crate::{
    detectors::Severity,
    history::History,
    incidents::{Change, Event, Incident},
    sample::{Cgroup, Pod, Pods, Sample, units::Uptime},
    snapshot::{self, RecorderState},
};

/// A block starts with a whole sample, so a longer one is cheaper. But the open block is what a
/// reset loses, so under a warning it is short, and synced. Both lengths are guesses.
const CALM_BLOCK: Duration = Duration::from_secs(20);
const WARNED_BLOCK: Duration = Duration::from_secs(5);

/// A checkpoint is written this often, which bounds what a restarted agent has to replay.
const SEGMENT: Duration = Duration::from_secs(600);

pub struct Encoder {
    shared: Arc<Shared>,
    origin: Origin,
    /// As of the open block's last entry.
    cgroups: Vec<Cgroup>,
    block_began: Uptime,
    segment_began: Option<Uptime>,
}

impl Encoder {
    pub(super) fn new(shared: Arc<Shared>, origin: Origin) -> Self {
        let (cgroups, block_began, segment_began) = Default::default();
        Self { shared, origin, cgroups, block_began, segment_began }
    }

    pub fn state(&self) -> RecorderState {
        self.shared.lock().state()
    }

    /// Call for each sample, with the state from before it. Writes a checkpoint if one is due.
    pub fn before(&mut self, sample: &Sample, history: &History, incidents: &[Incident]) {
        let mut queue = self.shared.lock();
        if queue.closed || queue.open.is_some() {
            return;
        }
        self.cgroups.clear();
        self.block_began = sample.at;
        let is_due = self.segment_began.is_none_or(|began| sample.at.since(began) >= SEGMENT);
        // Behind a stuck disk, checkpoints would push the samples out of the queue.
        if !is_due && !(queue.wants_checkpoint && queue.waiting.is_empty()) {
            return;
        }
        (queue.wants_checkpoint, self.segment_began) = (false, Some(sample.at));
        let previous_boot = queue.state.previous_boot.clone();
        drop(queue);

        let mut block = self.block(Content::Checkpoint);
        append(
            &mut block.bytes,
            StoredCheckpoint::new(history, incidents, sample.wall, previous_boot),
        );
        let mut queue = self.shared.lock();
        if !queue.closed {
            queue.push(block);
            self.shared.changed.notify_all();
        }
    }

    /// Call for each sample, with what came of it.
    pub fn after(&mut self, sample: &Sample, incidents: &[Incident], events: &[Event]) {
        let all = incidents.iter().chain(events.iter().map(|event| &event.incident));
        let entry = Entry {
            sample: Some(with_culprits_only(sample, all)),
            cgroups: Changes::between(&mut self.cgroups, &sample.cgroups),
            events: events.iter().map(|event| snapshot::Event::of(event).into()).collect(),
        };
        let is_alarm = |incident: &Incident| incident.severity > Severity::Info;
        let is_news = events.iter().any(|it| is_alarm(&it.incident) || it.change == Change::Eased);
        let is_warned = incidents.iter().any(is_alarm);
        let length = if is_warned { WARNED_BLOCK } else { CALM_BLOCK };

        let mut queue = self.shared.lock();
        if queue.closed {
            return;
        }
        let block = queue.open.get_or_insert_with(|| self.block(Content::Samples));
        append(&mut block.bytes, entry);
        block.samples += 1;
        self.origin.sequence += 1;
        if is_news || sample.at.since(self.block_began) >= length {
            queue.seal(is_news || is_warned);
            self.shared.changed.notify_all();
        }
    }

    fn block(&self, content: Content) -> Block {
        let mut block = Block { content, bytes: Vec::new(), samples: 0, sync: false };
        append(&mut block.bytes, &self.origin);
        block
    }
}

/// Of all the pods that Kubernetes knows, a replay needs only the culprits.
fn with_culprits_only<'a, 'b>(
    sample: &'a Sample,
    incidents: impl Iterator<Item = &'b Incident> + Clone,
) -> Cow<'a, Sample> {
    let is_culprit = |pod: &&Pod| {
        incidents.clone().filter_map(|it| it.culprit.as_ref()).any(|it| pod.holds(&it.workload))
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
