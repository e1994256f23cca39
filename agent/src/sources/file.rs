//! Reads the kernel's small text files.

use std::{
    fs::File,
    io::Read,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    fcntl::{OFlag, open, openat},
    sys::stat::{FileStat, Mode, fstatat},
};

use crate::units::Bytes;

/// Far above zoneinfo or diskstats on the largest machines.
const LARGEST_FILE: Bytes = Bytes::mib(4);

/// An open directory, so that each read walks only the rest of the path.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    fd: OwnedFd,
}

impl Folder {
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

    /// Process names can hold half a character, so the text is decoded lossily.
    pub fn read(&self, file: impl AsRef<Path>) -> Result<String> {
        let file = file.as_ref();
        let read = || {
            let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
            let fd = openat(&self.fd, file, flags, Mode::empty())?;
            let mut bytes = Vec::with_capacity(4096);
            File::from(fd).take(LARGEST_FILE.0).read_to_end(&mut bytes)?;
            std::io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        read().with_context(|| format!("cannot read {}", self.path.join(file).display()))
    }

    pub fn number(&self, file: impl AsRef<Path>) -> Option<u64> {
        self.read(file).ok()?.trim().parse().ok()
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
pub fn pick<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for (key, value) in fields(text) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            values[index] = Some(value);
        }
    }
    values
}

pub fn pages(count: u64) -> Bytes {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE);
    Bytes(count.saturating_mul(size.ok().flatten().unwrap_or(4096) as u64))
}
