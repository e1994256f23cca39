//! The processes that the benchmarks put on the machine. Each is this program again.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;

pub const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Tenant {
    Sandbox,
    Idle,
    /// Changes the size of its heap by megabytes every second.
    Busy,
}

#[derive(clap::Subcommand)]
pub enum Load {
    /// A process in a pod.
    Tenant { tenant: Tenant, cgroups: Vec<PathBuf> },
    /// Enters each cgroup that its input names, waits there for the disk, and echoes the name.
    Visitor { file: PathBuf },
    /// Prints how many nanoseconds a context switch takes.
    Switches,
}

pub fn command(load: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bench-load", load]);
    Ok(command)
}

impl Load {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Tenant { tenant, cgroups } => {
                cgroups.iter().try_for_each(|cgroup| enter(cgroup))?;
                dwell(tenant)
            }
            Self::Visitor { file } => std::io::stdin().lines().try_for_each(|cgroup| {
                let cgroup = cgroup?;
                enter(cgroup.as_ref())?;
                read_directly(&file, 1)?;
                println!("{cgroup}");
                Ok(())
            }),
            Self::Switches => switch_time().map(|time| println!("{}", time.as_nanos())),
        }
    }
}

fn enter(cgroup: &Path) -> Result<()> {
    Ok(fs::write(cgroup.join("cgroup.procs"), "0")?)
}

fn dwell(tenant: Tenant) -> ! {
    let mut heap = vec![1u8; if tenant == Tenant::Sandbox { 0 } else { 2 << 20 }];
    loop {
        if tenant == Tenant::Busy {
            // `resize` would fill byte by byte in a debug build.
            let size = fastrand::usize(1 << 20..8 << 20);
            while heap.len() < size {
                heap.extend_from_slice(&[1; PAGE]);
            }
            heap.truncate(size);
            heap.shrink_to_fit();
        }
        std::hint::black_box(&heap);
        sleep(Duration::from_secs(if tenant == Tenant::Busy { 1 } else { 3600 }));
    }
}

/// Each read is a block request and a wait in D state.
pub fn read_directly(file: &Path, count: usize) -> Result<()> {
    let file = File::options().read(true).custom_flags(nix::libc::O_DIRECT).open(file)?;
    let mut buffer = [0; 2 * PAGE];
    let start = buffer.as_ptr().align_offset(PAGE);
    Ok((0..count).try_for_each(|_| file.read_exact_at(&mut buffer[start..][..PAGE], 0))?)
}

/// Two threads pass a byte to and fro. On one CPU, each pass is a switch.
fn switch_time() -> Result<Duration> {
    const ROUNDS: u32 = 200_000;
    let ((mut there, mut send), (mut back, mut answer)) = (std::io::pipe()?, std::io::pipe()?);
    std::thread::spawn(move || {
        while there.read_exact(&mut [0]).and_then(|()| answer.write_all(&[0])).is_ok() {}
    });
    let started = Instant::now();
    (0..ROUNDS).try_for_each(|_| send.write_all(&[0]).and_then(|()| back.read_exact(&mut [0])))?;
    Ok(started.elapsed() / (2 * ROUNDS))
}
