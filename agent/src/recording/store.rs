//! The record folder: numbered segment files under a cap on their total size.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, BufReader, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use super::frame::Frames;
use crate::sample::units::Bytes;

pub const EXTENSION: &str = "foreshock";

/// A small node would otherwise collect thousands of files under the cap.
const MOST_SEGMENTS: usize = 256;

/// The oldest segment goes as a whole, so each is a small part of the cap.
const SEGMENTS_PER_CAP: u64 = 16;

/// Files take whole blocks of the disk.
const DISK_BLOCK: u64 = 4096;

pub enum OpenError {
    /// The operator's mistake, which no waiting will mend.
    Refused(anyhow::Error),
    Unavailable(anyhow::Error),
}

pub struct Store {
    folder: PathBuf,
    /// The folder itself, locked for as long as the agent lives.
    handle: File,
    cap: Bytes,
    /// Our files and their lengths, the oldest first.
    pub segments: Vec<(PathBuf, u64)>,
    /// Files that are named like ours but are not, and why. They are never touched.
    pub refused: Vec<String>,
    next_number: u64,
    current: Option<Current>,
}

struct Current {
    file: File,
    /// The length of its checkpoint.
    opening: u64,
    /// Its name has reached the disk.
    is_linked: bool,
}

impl Store {
    pub fn open(folder: &Path, cap: Bytes) -> Result<Self, OpenError> {
        let unavailable =
            |error| OpenError::Unavailable(anyhow!("cannot use --record-dir {folder:?}: {error}"));
        // On a frozen filesystem, even making a folder that exists would block.
        match folder.metadata() {
            Ok(found) if found.is_dir() => {}
            Err(error) if error.kind() != io::ErrorKind::NotADirectory => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder)
                    .map_err(unavailable)?;
            }
            _ => {
                return Err(OpenError::Refused(anyhow!("--record-dir {folder:?} is not a folder")));
            }
        }
        let handle = File::open(folder).map_err(unavailable)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                OpenError::Refused(anyhow!("another agent is recording in {folder:?}"))
            }
            TryLockError::Error(error) => unavailable(error),
        })?;

        let entries = folder.read_dir().map_err(unavailable)?.flatten();
        let mut files: Vec<_> =
            entries.filter_map(|entry| Some((number(&entry.path())?, entry.path()))).collect();
        files.sort();
        let next_number = files.last().map_or(1, |(last, _)| last + 1);
        let mut store = Self {
            folder: folder.to_owned(),
            handle,
            cap,
            segments: Vec::new(),
            refused: Vec::new(),
            next_number,
            current: None,
        };
        for (_, path) in files {
            match length_if_ours(&path) {
                Ok(length) => store.segments.push((path, length)),
                Err(error) => store.refused.push(format!("{}: {error:#}", path.display())),
            }
        }
        Ok(store)
    }

    /// Whether it is time for a new segment.
    pub fn is_full(&self) -> bool {
        let written = self
            .current
            .as_ref()
            .zip(self.segments.last())
            .map(|(current, (_, length))| length.saturating_sub(current.opening));
        written.is_some_and(|written| written >= self.cap.0 / SEGMENTS_PER_CAP)
    }

    pub fn append(&mut self, frame: &[u8], starts_segment: bool) -> Result<()> {
        if starts_segment {
            // A segment is synced once, at its end, unless a warning asks for more.
            let _ = self.sync();
            self.current = None;
        }
        self.make_room(frame.len() as u64)?;
        let written = self.write(frame);
        if written.is_err() && self.current.take().is_some() {
            // What did get written counts against the cap, and a file without one whole block is
            // of no use.
            let (path, length) = self.segments.pop().expect("the current file is a segment");
            if length > 0 || fs::remove_file(&path).is_err() {
                self.segments
                    .push((path.clone(), path.metadata().map_or(length, |file| file.len())));
            }
        }
        written.with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    pub fn sync(&mut self) -> Result<()> {
        let Some(current) = &mut self.current else { return Ok(()) };
        current.file.sync_data().context("cannot sync the recording")?;
        if !std::mem::replace(&mut current.is_linked, true) {
            self.handle.sync_all().context("cannot sync the record folder")?;
        }
        Ok(())
    }

    fn write(&mut self, frame: &[u8]) -> io::Result<()> {
        let current = match &mut self.current {
            Some(current) => current,
            None => {
                let path = self.folder.join(format!("{:010}.{EXTENSION}", self.next_number));
                self.next_number += 1;
                let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
                self.segments.push((path, 0));
                self.current.insert(Current { file, opening: frame.len() as u64, is_linked: false })
            }
        };
        current.file.write_all(frame)?;
        self.segments.last_mut().expect("the current file is a segment").1 += frame.len() as u64;
        Ok(())
    }

    fn make_room(&mut self, needed: u64) -> Result<()> {
        let on_disk = |length: u64| length.next_multiple_of(DISK_BLOCK);
        anyhow::ensure!(
            on_disk(needed) <= self.cap.0,
            "one block is larger than --record-size; raise it"
        );
        loop {
            let used: u64 = self.segments.iter().map(|(_, length)| on_disk(*length)).sum();
            if used + on_disk(needed) <= self.cap.0 && self.segments.len() <= MOST_SEGMENTS {
                return Ok(());
            }
            let oldest = &self.segments[0].0;
            match fs::remove_file(oldest) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(error)
                        .with_context(|| format!("cannot remove {}", oldest.display()));
                }
                _ => self.segments.remove(0),
            };
            if self.segments.is_empty() {
                self.current = None;
            }
        }
    }
}

fn number(path: &Path) -> Option<u64> {
    let digits = path
        .file_stem()?
        .to_str()
        .filter(|stem| stem.len() == 10 && stem.bytes().all(|byte| byte.is_ascii_digit()))?;
    (path.extension()? == EXTENSION).then(|| digits.parse().ok())?
}

fn length_if_ours(path: &Path) -> Result<u64> {
    let found = path.symlink_metadata()?;
    anyhow::ensure!(found.is_file(), "it is not a plain file");
    Frames::new(BufReader::new(File::open(path)?)).recognise()?;
    Ok(found.len())
}
