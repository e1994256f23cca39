//! How many threads the node has and may have, and how busy its CPUs are.

use std::time::Duration;

use anyhow::Result;
use procfs_core::{FromRead, LoadAverage};

use super::file::Directory;
use crate::sample::{
    Tasks,
    units::{Threads, Uptime},
};

/// `/proc/stat` sums every interrupt over every CPU, which is slow on a large node. The interval
/// is a guess.
const STAT_INTERVAL: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct TaskReader {
    /// When `/proc/stat` was read, and the times of its `cpu` line from user to steal.
    ticks: Option<(Uptime, Vec<u64>)>,
    pub busy_cpus: Option<f32>,
    cpus: usize,
    pub steal: Option<f32>,
    /// More threads can run than there are CPUs.
    pub is_contended: bool,
    /// The load average is rising beyond what runs, as it does when threads block.
    pub load_is_rising: bool,
    load: f32,
    limit: Option<Threads>,
}

impl TaskReader {
    pub fn read(&mut self, proc: &Directory, now: Uptime) -> Result<Tasks> {
        if self.ticks.as_ref().is_none_or(|(at, _)| now.since(*at) >= STAT_INTERVAL) {
            self.read_stat(&proc.text("stat").unwrap_or_default(), now);
            let limits = ["sys/kernel/pid_max", "sys/kernel/threads-max"];
            self.limit = limits.into_iter().filter_map(|file| proc.number(file)).min().map(Threads);
        }
        let load = LoadAverage::from_read(proc.read("loadavg")?.as_bytes())?;
        // The reader itself is running.
        self.is_contended = load.cur as usize > self.cpus + 1;
        self.load_is_rising = load.one > std::mem::replace(&mut self.load, load.one)
            && load.one > load.cur as f32 - 1.0;
        Ok(Tasks { threads: Threads(load.max.into()), limit: self.limit })
    }

    /// procfs-core's `KernelStats` rejects the file unless it also has `ctxt`, `btime` and
    /// `processes`, and its parser for one `cpu` line is private.
    fn read_stat(&mut self, stat: &str, now: Uptime) {
        let mut lines = stat.lines().take_while(|line| line.starts_with("cpu"));
        // Guest time, which follows steal, is part of user time.
        let words = lines.next().unwrap_or_default().split_ascii_whitespace().skip(1).take(8);
        let ticks: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
        self.cpus = lines.count();
        let before =
            self.ticks.replace((now, ticks.clone())).map(|(_, before)| before).unwrap_or_default();
        // Steal and iowait can go backwards.
        let gains: Vec<_> = ticks
            .iter()
            .zip(before)
            .map(|(now, before)| now.checked_sub(before).map(|gain| gain as f32))
            .collect();
        let total: f32 = gains.iter().flatten().sum();
        let share = |field: usize| {
            gains.get(field).copied().flatten().filter(|_| total > 0.0).map(|gain| gain / total)
        };
        let [idle, iowait, steal] = [3, 4, 7].map(share);
        self.busy_cpus = idle.map(|idle| {
            (1.0 - idle - iowait.unwrap_or(0.0) - steal.unwrap_or(0.0)) * self.cpus as f32
        });
        self.steal = steal;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steal_is_a_share_and_unknown_when_it_goes_backwards() {
        let mut reader = TaskReader::default();
        for (idle, stolen, share) in [(100, 100, None), (400, 200, Some(0.25)), (900, 150, None)] {
            reader.read_stat(
                &format!("cpu  1 0 0 {idle} 0 0 0 {stolen} 7 0\ncpu0 1\ncpu1 1\nintr 5\n"),
                Uptime(0),
            );
            assert_eq!((reader.steal, reader.cpus), (share, 2));
        }
    }
}
