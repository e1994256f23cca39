//! What a process costs, by procfs.

use std::{fs, path::PathBuf, time::Duration};

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    /// To the nanosecond, of the threads that it has now.
    pub fn cpu_time(self) -> Duration {
        let schedstats = self.entries("task").map(|thread| thread.join("schedstat"));
        let nanos = schedstats.filter_map(|file| number_after(&fs::read_to_string(file).ok()?, ""));
        Duration::from_nanos(nanos.sum())
    }

    /// `None` once it has ended.
    pub fn resident_mib(self) -> Option<f64> {
        self.status_mib("VmRSS:")
    }

    pub fn peak_mib(self) -> Option<f64> {
        self.status_mib("VmHWM:")
    }

    pub fn descriptors(self) -> usize {
        self.entries("fd").count()
    }

    /// The text of each of its descriptors' `fdinfo`.
    pub fn descriptor_facts(self) -> impl Iterator<Item = String> {
        self.entries("fdinfo").filter_map(|file| fs::read_to_string(file).ok())
    }

    fn status_mib(self, key: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        Some(number_after(&status, key)? as f64 / 1024.0)
    }

    fn entries(self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(format!("/proc/{}/{folder}", self.0)).into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    }
}

pub fn number_after(text: &str, key: &str) -> Option<u64> {
    text.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}
