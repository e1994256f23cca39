//! Loads whose effect is known, for the ground-truth checks.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::fs::FileExt,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use foreshock_lab::plan::MIB;
use memmap2::MmapMut;
use serde::{Deserialize, Serialize};

use crate::{taskstats, work};

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub threads: usize,
    pub task: Task,
}

/// What each thread does, and the time that it reports.
#[derive(Serialize, Deserialize)]
pub enum Task {
    Nothing,
    /// Creates a file on the volume; reports how long that took.
    Write,
    /// Reads the volume's disk directly, in places too far apart to merge.
    ReadDirect {
        count: usize,
        bytes: usize,
    },
    /// Fills the page cache from a sparse file; reports its time in reclaim.
    Stream {
        seconds: u64,
    },
}

/// Says `ready`, waits for a byte on its input, works, prints the sum of the
/// threads' seconds, and stays until its input closes.
pub fn run(job: &Job) -> Result<()> {
    println!("ready");
    std::io::stdin().read_exact(&mut [0])?;
    let total = thread::scope(|scope| {
        let threads: Vec<_> = (0..job.threads)
            .map(|number| scope.spawn(move || perform(&job.task, number)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("tasks do not panic"))
            .sum::<Result<Duration>>()
    })?;
    println!("{}", total.as_secs_f64());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

fn perform(task: &Task, number: usize) -> Result<Duration> {
    let started = Instant::now();
    let name = format!("{}-{number}", std::process::id());
    match *task {
        Task::Nothing => {}
        Task::Write => File::create(format!("/volume/{name}"))?.write_all(b"data")?,
        Task::ReadDirect { count, bytes } => {
            let (disk, mut buffer) = (work::open_direct("/dev/vdb")?, MmapMut::map_anon(bytes)?);
            for read in 0..count {
                disk.read_exact_at(&mut buffer, ((number * count + read) * 2 * bytes) as u64)?;
            }
        }
        Task::Stream { seconds } => {
            let mut file = File::create_new(format!("/data/sparse-{name}"))?;
            file.set_len(1 << 36)?;
            let mut buffer = vec![0; MIB];
            while started.elapsed().as_secs() < seconds {
                file.read_exact(&mut buffer)?;
            }
            return taskstats::own_reclaim_delay();
        }
    }
    Ok(started.elapsed())
}
