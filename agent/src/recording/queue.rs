//! Blocks on their way from the sampler to the disk. The lock is never held across IO.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::frame::Content;
use crate::snapshot::RecorderState;

/// What may wait for a slow disk: about two minutes of a busy node of 250 pods.
const MOST_WAITING_BYTES: usize = 3 << 20;

/// A write that has taken this long shows a frozen or hung disk. A guess.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// A block before compression.
#[derive(Clone)]
pub struct Block {
    pub content: Content,
    pub bytes: Vec<u8>,
    pub samples: u64,
    /// It must be on the disk before the node can die.
    pub sync: bool,
}

#[derive(Default)]
pub struct Queue {
    /// The block that the sampler is filling.
    pub open: Option<Block>,
    pub waiting: VecDeque<Arc<Block>>,
    /// The block that the recorder is writing, and since when.
    pub writing: Option<(Arc<Block>, Instant)>,
    /// The files on disk and their lengths, the oldest first.
    pub segments: Vec<(PathBuf, u64)>,
    /// The segment is full, or a block was lost, so the next block starts a new one.
    pub wants_checkpoint: bool,
    /// The agent is stopping, and its last block is sealed.
    pub closed: bool,
    pub state: RecorderState,
}

impl Queue {
    /// Where there is no room, the oldest block goes.
    pub fn push(&mut self, mut block: Block) {
        while self.waiting.iter().map(|block| block.bytes.len()).sum::<usize>() > MOST_WAITING_BYTES
        {
            let lost = self.waiting.pop_front().map_or(0, |block| block.samples);
            self.lose(lost);
        }
        block.bytes.shrink_to_fit();
        self.waiting.push_back(Arc::new(block));
    }

    pub fn seal(&mut self, sync: bool) {
        if let Some(block) = self.open.take() {
            self.push(Block { sync, ..block });
        }
    }

    pub fn lose(&mut self, samples: u64) {
        self.state.dropped_samples += samples;
        self.wants_checkpoint = true;
    }

    pub fn state(&self) -> RecorderState {
        let is_stuck =
            self.writing.as_ref().is_some_and(|(_, since)| since.elapsed() > STUCK_AFTER);
        let stuck = is_stuck.then(|| "the record folder's disk does not answer".to_owned());
        RecorderState {
            problem: stuck.or_else(|| self.state.problem.clone()),
            ..self.state.clone()
        }
    }
}

#[derive(Default)]
pub struct Shared {
    queue: Mutex<Queue>,
    pub changed: Condvar,
}

impl Shared {
    /// A panic in the recorder must not take the sampler with it.
    pub fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
