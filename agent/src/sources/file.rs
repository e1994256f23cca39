//! Reads the kernel's small text files.

use std::{
    fs::File,
    io::Read,
    os::{fd::OwnedFd, unix::fs::FileExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    fcntl::{OFlag, open, openat},
    sys::{
        resource::{Resource, getrlimit},
        stat::{FileStat, Mode, fstatat},
        statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs},
    },
};
use procfs_core::FromRead;

use crate::sample::units::Bytes;

/// Longer files are cut here. It is a guess, meant to be far above zoneinfo or diskstats on the
/// largest machines.
const LARGEST_FILE: Bytes = Bytes::mib(4);

/// An open directory, so that each read walks only the rest of the path.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    fd: OwnedFd,
}

impl Directory {
    pub fn open(path: PathBuf) -> Result<Self> {
        let fd = open(&path, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())
            .map_err(std::io::Error::from)
            .with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { path, fd })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The empty path is the folder itself.
    pub fn stat(&self, entry: &Path) -> nix::Result<FileStat> {
        fstatat(&self.fd, entry, nix::fcntl::AtFlags::AT_EMPTY_PATH)
    }

    pub fn read(&self, file: impl AsRef<Path>) -> Result<String> {
        let file = file.as_ref();
        self.load(file).with_context(|| format!("cannot read {}", self.path.join(file).display()))
    }

    /// For a file that may well be missing. It does not allocate an error message.
    pub fn text(&self, file: impl AsRef<Path>) -> Option<String> {
        self.load(file.as_ref()).ok()
    }

    /// A file in a format that procfs-core knows.
    pub fn parse<T: FromRead>(&self, file: impl AsRef<Path>) -> Option<T> {
        T::from_read(self.text(file)?.as_bytes()).ok()
    }

    /// Process names can hold half a character, so the text is decoded lossily.
    fn load(&self, file: &Path) -> std::io::Result<String> {
        let mut bytes = Vec::with_capacity(4096);
        self.open_file(file)?.take(LARGEST_FILE.0).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn keep_open(&self, file: &Path) -> Option<OpenFile> {
        self.open_file(file).ok().map(OpenFile)
    }

    /// How many of this directory's files may be kept open and read again. A cgroup filesystem
    /// generates the text on each read; elsewhere a descriptor may outlive a replaced file.
    pub fn most_open_files(&self) -> usize {
        /// Descriptors left for sockets and other files. The agent was measured to hold 46, and
        /// serves up to 64 connections.
        const FOR_OTHER_USES: u64 = 256;
        let kind = fstatfs(&self.fd).map(|filesystem| filesystem.filesystem_type());
        match (kind, getrlimit(Resource::RLIMIT_NOFILE)) {
            (Ok(CGROUP_SUPER_MAGIC | CGROUP2_SUPER_MAGIC), Ok((allowed, _))) => {
                allowed.saturating_sub(FOR_OTHER_USES) as usize
            }
            _ => 0,
        }
    }

    fn open_file(&self, file: &Path) -> nix::Result<File> {
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        openat(&self.fd, file, flags, Mode::empty()).map(File::from)
    }

    pub fn number(&self, file: impl AsRef<Path>) -> Option<u64> {
        self.text(file)?.trim().parse().ok()
    }
}

/// An open file that holds one number.
pub struct OpenFile(File);

impl OpenFile {
    pub fn number(&self) -> Option<u64> {
        let mut buffer = [0; 32];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        str::from_utf8(&buffer[..length]).ok()?.trim().parse().ok()
    }
}

/// The lines of the form `key value` or `Key: value kB`. Others are passed over.
pub fn fields(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        Some((words.next()?.trim_end_matches(':'), words.next()?.parse().ok()?))
    })
}

/// The values of the given keys, in one pass.
///
/// procfs-core's `Meminfo`, `VmStat` and `Status` are not used for such files: each rejects the
/// whole file for one missing or malformed line, and allocates a string for every line.
pub fn values_of<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for (key, value) in fields(text) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            values[index] = Some(value);
        }
    }
    values
}

pub fn pages(count: u64) -> Bytes {
    Bytes(count.saturating_mul(rustix::param::page_size() as u64))
}
