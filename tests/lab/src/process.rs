//! Processes that a test starts, and what they cost by procfs.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::tools;

/// Dropping it kills the process.
pub struct Running(pub Child);

impl Running {
    pub fn quietly(command: &mut Command) -> Result<Self> {
        Ok(Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }

    /// Its output is kept as `name` in `target/lab`.
    pub fn logged(name: &str, command: impl Into<Command>) -> Result<Self> {
        let folder = tools::target().join("lab");
        fs::create_dir_all(&folder)?;
        let log = File::create(folder.join(format!("{name}.log")))?;
        let mut command = command.into();
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(Self(command.spawn().with_context(|| format!("cannot start {name}"))?))
    }

    pub fn process(&self) -> Process {
        Process(self.0.id())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    /// To the nanosecond, of the threads that it has now.
    pub fn cpu_time(self) -> Duration {
        let nanos = self.threads("schedstat").filter_map(|(_, text)| number_after(&text, ""));
        Duration::from_nanos(nanos.sum())
    }

    /// `None` once it has ended.
    pub fn resident_mib(self) -> Option<f64> {
        self.status_mib("VmRSS")
    }

    pub fn peak_mib(self) -> Option<f64> {
        self.status_mib("VmHWM")
    }

    pub fn descriptors(self) -> usize {
        self.entries("fd").count()
    }

    /// The text of each of its descriptors' `fdinfo`.
    pub fn descriptor_facts(self) -> impl Iterator<Item = String> {
        self.entries("fdinfo").filter_map(|file| fs::read_to_string(file).ok())
    }

    /// The id of each thread, with the text of its `file`, such as `comm`.
    pub fn threads(self, file: &str) -> impl Iterator<Item = (i32, String)> {
        self.entries("task").filter_map(move |thread| {
            let id = thread.file_name()?.to_str()?.parse().ok()?;
            Some((id, fs::read_to_string(thread.join(file)).ok()?))
        })
    }

    /// A size from `/proc/PID/status`, such as `RssAnon`.
    pub fn status_kib(self, key: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        number_after(&status, &format!("\n{key}:"))
    }

    fn status_mib(self, key: &str) -> Option<f64> {
        Some(self.status_kib(key)? as f64 / 1024.0)
    }

    fn entries(self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(format!("/proc/{}/{folder}", self.0)).into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    }
}

pub fn number_after(text: &str, key: &str) -> Option<u64> {
    text.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}
