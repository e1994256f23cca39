//! The recorder's thread, which alone touches the record folder.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, mpsc},
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    block::{Entry, Origin, append},
    encoder::Encoder,
    frame::{self, Content},
    queue::{Block, Queue, Shared},
    store::{OpenError, Store},
};
use crate::{
    runtime::{clock::monotonic, threads},
    sample::units::Bytes,
    snapshot::PreviousBoot,
};

/// How long starting and stopping wait for the disk. A guess.
const DISK_TIMEOUT: Duration = Duration::from_secs(3);

/// Takes the segment files, the oldest first, and the id of this boot. Returns the state to
/// resume from, and how the last boot ended if that was under a warning.
pub type Recover<T> = fn(&[&Path], Option<&str>) -> (T, Option<PreviousBoot>);

#[derive(Clone)]
pub struct Recorder {
    shared: Arc<Shared>,
    origin: Origin,
}

impl Recorder {
    /// `recover` is given what the folder holds. Its result is returned if the disk gives that
    /// up in time. A folder that cannot be written is no reason not to run.
    pub fn start<T: Default + Send + 'static>(
        folder: PathBuf,
        cap: Bytes,
        boot: Option<String>,
        recover: Recover<T>,
    ) -> Result<(T, Self, Encoder)> {
        let shared = Arc::new(Shared::default());
        let origin = Origin { boot: boot.clone(), run: monotonic().into(), sequence: 0 };
        let (started, resumed) = mpsc::channel();
        let mut writer = Writer { shared: shared.clone(), folder, cap, boot, recover, store: None };
        shared.lock().state.problem = Some("the record folder's disk does not answer".to_owned());
        let work = move || {
            let _ = started.send(writer.begin());
            writer.run();
        };
        threads::spawn("recorder", work)?;
        let recovered = resumed.recv_timeout(DISK_TIMEOUT).unwrap_or_else(|_| Ok(T::default()))?;
        Ok((
            recovered,
            Self { shared: shared.clone(), origin: origin.clone() },
            Encoder::new(shared, origin),
        ))
    }

    /// Marks the stop as clean, and waits briefly for the disk.
    pub fn finish(&self) {
        let mut queue = self.shared.lock();
        let block = queue.open.get_or_insert_with(|| {
            let mut bytes = Vec::new();
            append(&mut bytes, &self.origin);
            Block { content: Content::Samples, bytes, samples: 0, sync: true }
        });
        append(&mut block.bytes, Entry::default());
        queue.seal(true);
        queue.closed = true;
        self.shared.changed.notify_all();
        let is_busy = |queue: &mut Queue| queue.writing.is_some() || !queue.waiting.is_empty();
        drop(self.shared.changed.wait_timeout_while(queue, DISK_TIMEOUT, is_busy));
    }

    /// Writes the whole recording, with what has not reached the disk. It reads
    /// the record folder, and so can hang with it.
    pub fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        let queue = self.shared.lock();
        let segments = queue.segments.clone();
        let writing = queue.writing.iter().map(|(block, _)| block);
        let blocks: Vec<_> = writing
            .chain(&queue.waiting)
            .cloned()
            .chain(queue.open.clone().map(Arc::new))
            .collect();
        drop(queue);
        for (path, length) in segments {
            // The oldest may just have made room for the newest.
            if let Ok(file) = File::open(path) {
                io::copy(&mut file.take(length), out)?;
            }
        }
        blocks
            .iter()
            .try_for_each(|block| out.write_all(&frame::encode(block.content, &block.bytes)?))
    }
}

struct Writer<T> {
    recover: Recover<T>,
    shared: Arc<Shared>,
    folder: PathBuf,
    cap: Bytes,
    boot: Option<String>,
    store: Option<Store>,
}

impl<T: Default> Writer<T> {
    fn begin(&mut self) -> Result<T> {
        let (recovered, result) = match self.open() {
            Ok(recovered) => (recovered, Ok(())),
            Err(OpenError::Unavailable(error)) => (T::default(), Err(error)),
            Err(OpenError::Refused(error)) => return Err(error),
        };
        self.report(result, 0);
        Ok(recovered)
    }

    fn open(&mut self) -> Result<T, OpenError> {
        let store = self.store.insert(Store::open(&self.folder, self.cap)?);
        let paths: Vec<&Path> = store.segments.iter().map(|(path, _)| path.as_path()).collect();
        let (recovered, previous_boot) = (self.recover)(&paths, self.boot.as_deref());
        self.shared.lock().state.previous_boot = previous_boot;
        Ok(recovered)
    }

    fn run(&mut self) {
        loop {
            let waited = self
                .shared
                .changed
                .wait_while(self.shared.lock(), |queue| queue.waiting.is_empty());
            let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
            let Some(block) = queue.waiting.pop_front() else { continue };
            queue.writing = Some((block.clone(), Instant::now()));
            drop(queue);

            let written = self.write(&block);
            self.report(written, block.samples);
        }
    }

    fn write(&mut self, block: &Block) -> Result<()> {
        if self.store.is_none() {
            // It is too late for the history, but not to tell how the last boot ended.
            self.open()
                .map_err(|(OpenError::Refused(error) | OpenError::Unavailable(error))| error)?;
        }
        let store = self.store.as_mut().expect("it was just opened");
        for file in store.refused.drain(..) {
            tracing::warn!(file, "a file in the record folder is left alone");
        }
        store.append(
            &frame::encode(block.content, &block.bytes)?,
            block.content == Content::Checkpoint,
        )?;
        if block.sync { store.sync() } else { Ok(()) }
    }

    fn report(&self, result: Result<()>, samples: u64) {
        let mut queue = self.shared.lock();
        queue.writing = None;
        if let Some(store) = &self.store {
            queue.segments.clone_from(&store.segments);
            queue.wants_checkpoint |= store.is_full();
        }
        if result.is_err() {
            queue.lose(samples);
        }
        queue.state.problem = result.err().map(|error| format!("{error:#}"));
        self.shared.changed.notify_all();
    }
}
