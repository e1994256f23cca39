//! How many threads the node has, and how many it may have.

use anyhow::Result;
use procfs_core::{FromRead, LoadAverage};

use super::file::Folder;
use crate::sample::Tasks;

pub fn read(proc: &Folder) -> Result<Tasks> {
    let load = LoadAverage::from_read(proc.read("loadavg")?.as_bytes())?;
    let limits = ["sys/kernel/pid_max", "sys/kernel/threads-max"];
    let limit = limits.into_iter().filter_map(|file| proc.number(file)).min();
    Ok(Tasks { threads: load.max.into(), limit })
}
