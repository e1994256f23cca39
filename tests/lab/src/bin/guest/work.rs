//! What the actors of a scenario do.

use std::{
    fs::File,
    hint::black_box,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use foreshock_lab::plan::{Actor, MIB, Signal, Work};
use memmap2::{Mmap, MmapMut};

use crate::sys;

pub const STARTED: &str = "/run/started";
pub const PAGE: usize = 4096;

/// Actors work in rounds of this length, as does the stand-in kubelet's beat.
const ROUND: Duration = Duration::from_millis(500);

fn ready_file(actor: &Actor) -> String {
    format!("/run/{}.ready", actor.home.name())
}

pub fn is_ready(actor: &Actor) -> bool {
    Path::new(&ready_file(actor)).exists()
}

pub fn act(actor: &Actor) -> Result<()> {
    let hot = (actor.hot_mib > 0)
        .then(|| sys::map_file(&format!("/{}", actor.hot_file())))
        .transpose()?;
    let mut heap = Heap::default();
    heap.grow_to(actor.heap_mib * MIB)?;
    hot.iter().for_each(touch);
    File::create(ready_file(actor))?;

    // Time counts in rounds, so an actor that stalls also slows down.
    let mut seconds = 0.0;
    loop {
        let round = Instant::now();
        hot.iter().for_each(touch);
        if seconds > 0.0 || Path::new(STARTED).exists() {
            seconds += ROUND.as_secs_f64();
        }
        match actor.work {
            Work::Serve => {}
            Work::Beat => beat()?,
            Work::Grow { mib_per_second, by_mib } => {
                let grown =
                    (mib_per_second * seconds).min(by_mib.map_or(f64::MAX, |mib| mib as f64));
                heap.grow_to(actor.heap_mib * MIB + (grown * MIB as f64) as usize)?;
            }
        }
        sleep(ROUND.saturating_sub(round.elapsed()));
    }
}

fn touch(map: &Mmap) {
    black_box(map.iter().step_by(PAGE).fold(0, |sum: u8, byte| sum ^ byte));
}

/// Forks, reads from the root disk and syncs a file, as a kubelet does all day.
fn beat() -> Result<()> {
    if sys::fork_and_wait().is_err() {
        Signal::ForkFailed.send();
        return Ok(());
    }
    open_direct("/data/probe")?.read_exact_at(&mut MmapMut::map_anon(PAGE)?, 0)?;
    let state = File::options().create(true).truncate(false).write(true).open("/data/state")?;
    state.write_all_at(b"alive", 0)?;
    state.sync_data()?;
    Signal::Beat.send();
    Ok(())
}

pub fn open_direct(path: &str) -> Result<File> {
    Ok(File::options().read(true).custom_flags(nix::libc::O_DIRECT).open(path)?)
}

/// Anonymous memory, all of it touched.
#[derive(Default)]
pub struct Heap(Vec<MmapMut>);

impl Heap {
    const CHUNK: usize = 128 * 1024;

    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        while self.0.len() < bytes / Self::CHUNK {
            let mut chunk = MmapMut::map_anon(Self::CHUNK)?;
            chunk.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
            self.0.push(chunk);
        }
        Ok(())
    }
}
