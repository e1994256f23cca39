//! What the actors of a scenario do.

use std::{
    ffi::CString,
    fs::File,
    hint::black_box,
    io::{Read, Seek, Write},
    os::unix::{
        fs::{FileExt, OpenOptionsExt},
        net::UnixDatagram,
    },
    path::Path,
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use foreshock_lab::plan::{Actor, Cold, MIB, Plan, Signal, Work};
use memmap2::{Mmap, MmapMut};
use nix::sys::{
    mman::MapFlags,
    resource::{Resource, setrlimit},
};

use crate::{cgroups::Layout, load, sys};

pub const STARTED: &str = "/run/started";
pub const TMPFS_FILE: &str = "/run/filled";
const JOBS: &str = "system.slice/jobs.service";
pub const PAGE: usize = 4096;

/// Address space for a mapping that grows: more than any guest can fill.
const RESERVED: usize = 2048 * MIB;

/// Actors work in rounds of this length, as does the stand-in kubelet's beat.
const ROUND: Duration = Duration::from_millis(500);

fn ready_file(actor: &Actor) -> String {
    format!("/run/{}.ready", actor.workload.name())
}

pub fn is_ready(actor: &Actor) -> bool {
    Path::new(&ready_file(actor)).exists()
}

pub fn act(actor: &Actor, plan: &Plan) -> Result<()> {
    nix::sys::prctl::set_name(&CString::new(actor.workload.name())?)?;
    let (layout, mut hot) = (Layout(plan.cgroups), HotFile::open(actor)?);
    let mut heap = Heap::with_noise(actor.incompressible);
    heap.resize(actor.heap_mib * MIB)?;
    hot.touch()?;
    let _cold = actor.cold.map(|cold| fill_cache(actor, cold)).transpose()?;
    let map = if let Work::Parallel { load, .. } = actor.work {
        load::prepare(load, plan.volume)?
    } else {
        None
    };
    if let Work::LeaveCgroups { .. } = actor.work {
        layout.create(JOBS)?;
    }
    let shared = match actor.work {
        Work::GrowShared { .. } => sys::reserve(RESERVED, MapFlags::MAP_SHARED)?,
        _ => &mut [],
    };
    File::create(ready_file(actor))?;

    // Time counts in rounds, so an actor that stalls also slows down.
    let (mut seconds, mut done, mut sockets) = (0.0, 0, Vec::new());
    loop {
        let round = Instant::now();
        hot.touch()?;
        if actor.heap_is_hot {
            heap.touch();
        }
        if seconds > 0.0 || Path::new(STARTED).exists() {
            seconds += ROUND.as_secs_f64();
        }
        let mut heap_at =
            |mib: f64| heap.resize(actor.heap_mib * MIB + (mib * MIB as f64) as usize);
        // The steps that are due by now, at so many a second.
        let mut steps = |per_second: f64| {
            let due = (per_second * seconds) as usize;
            std::mem::replace(&mut done, due)..due
        };
        match actor.work {
            Work::Serve => {}
            Work::Beat => beat(plan.beat_on_volume)?,
            Work::Grow { mib_per_second, by_mib } => {
                heap_at((mib_per_second * seconds).min(by_mib.map_or(f64::MAX, |mib| mib as f64)))?
            }
            Work::GrowInThreads { mib_per_second, threads } if seconds == ROUND.as_secs_f64() => {
                grow_in_threads(mib_per_second, threads)?
            }
            Work::GrowShared { mib_per_second } => {
                steps(mib_per_second * (MIB / PAGE) as f64).for_each(|page| shared[page * PAGE] = 1)
            }
            Work::Sawtooth { mib_per_second, garbage_mib, period_seconds } => {
                heap_at(
                    mib_per_second * seconds + garbage_mib * (seconds / period_seconds).fract(),
                )?;
            }
            Work::GrowHotHeaps { mib_per_second } => steps(mib_per_second / 4.0)
                .try_for_each(|_| load::spawn(|| keep_in_use(4 * MIB)))?,
            Work::LeaveCgroups { mib_per_second } => {
                for number in steps(mib_per_second) {
                    let job = format!("{JOBS}/job-{number}");
                    layout.create(&job)?;
                    layout.join(&job)?;
                    fill_tmpfs(16)?;
                    layout.join(actor.workload.label().trim_start_matches('/'))?;
                    layout.remove(&job);
                }
            }
            Work::FillTmpfs { mib_per_second } => fill_tmpfs(steps(mib_per_second * 16.0).len())?,
            Work::FillSlab { mib_per_second } => {
                for _ in steps(mib_per_second * 4.0) {
                    sockets.push(full_socket()?);
                }
            }
            Work::StartThreads { per_second } => {
                // When the PIDs run out it keeps trying, as a leaking program does.
                steps(per_second).for_each(|_| {
                    drop(load::spawn(|| {
                        loop {
                            std::thread::park()
                        }
                    }))
                });
            }
            Work::WriteVolume => {
                let file = |number| format!("/volume/{}-{number}", actor.workload.name());
                steps(1.0)
                    .map(file)
                    .try_for_each(|file| load::spawn(move || write_and_sync(&file)))?;
            }
            Work::Stream { mib_per_second } => {
                let (disk, mut buffer) = (File::open("/dev/vda")?, vec![0; MIB]);
                steps(mib_per_second).try_for_each(|mib| {
                    disk.read_exact_at(&mut buffer, load::UNUSED + (mib * MIB) as u64)
                })?;
            }
            Work::Exit { after_seconds } if seconds >= after_seconds => return Ok(()),
            Work::Exit { .. } => {}
            Work::Parallel { threads, load } if seconds == ROUND.as_secs_f64() => {
                for (number, map) in std::iter::repeat_n(map.clone(), threads).enumerate() {
                    let volume = plan.volume;
                    load::spawn(move || load::run(load, volume, number, map.as_deref()))?;
                }
            }
            Work::GrowInThreads { .. } | Work::Parallel { .. } => {}
        }
        sleep(ROUND.saturating_sub(round.elapsed()));
    }
}

/// The file that an actor keeps in the page cache.
enum HotFile {
    None,
    Mapped(Mmap),
    Read { file: File, buffer: Vec<u8> },
}

impl HotFile {
    fn open(actor: &Actor) -> Result<Self> {
        let path = format!("/{}", actor.hot_file());
        Ok(match (actor.hot_mib, actor.hot_is_read) {
            (0, _) => Self::None,
            (_, false) => Self::Mapped(sys::map_file(&path)?),
            (_, true) => Self::Read { file: File::open(path)?, buffer: vec![0; 128 * 1024] },
        })
    }

    fn touch(&mut self) -> Result<()> {
        match self {
            Self::None => {}
            Self::Mapped(map) => touch(map),
            Self::Read { file, buffer } => {
                file.rewind()?;
                while file.read(buffer)? > 0 {}
            }
        }
        Ok(())
    }
}

/// Whichever thread is free takes the next chunk, so the rate holds while some are throttled.
fn grow_in_threads(mib_per_second: f64, threads: usize) -> Result<()> {
    let chunks = sys::reserve(RESERVED, MapFlags::MAP_PRIVATE)?.chunks_mut(Heap::CHUNK);
    let (chunks, start) = (Arc::new(Mutex::new((0..).zip(chunks))), Instant::now());
    let interval = Duration::from_secs_f64(Heap::CHUNK as f64 / MIB as f64 / mib_per_second);
    for chunks in std::iter::repeat_n(chunks, threads) {
        let next = move || chunks.lock().ok()?.next();
        load::spawn(move || {
            while let Some((number, chunk)) = next() {
                sleep((interval * number).saturating_sub(start.elapsed()));
                chunk.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
            }
            Ok(())
        })?;
    }
    Ok(())
}

pub fn touch(map: &Mmap) {
    black_box(map.iter().step_by(PAGE).fold(0, |sum: u8, byte| sum ^ byte));
}

fn fill_tmpfs(sixteenths_of_a_mib: usize) -> Result<()> {
    let mut file = File::options().create(true).append(true).open(TMPFS_FILE)?;
    Ok((0..sixteenths_of_a_mib).try_for_each(|_| file.write_all(&[1; MIB / 16]))?)
}

fn write_and_sync(path: &str) -> Result<()> {
    let mut file = File::create(path)?;
    file.write_all(b"data")?;
    Ok(file.sync_data()?)
}

/// Half of each page is noise, so that it compresses about as a real heap does.
fn keep_in_use(bytes: usize) -> Result<()> {
    let mut heap = Heap::with_noise(0.5);
    heap.resize(bytes)?;
    loop {
        sleep(ROUND);
        heap.touch();
    }
}

/// A file of holes fills the cache without the wait for the disk.
fn fill_cache(actor: &Actor, cold: Cold) -> Result<Option<Mmap>> {
    let (path, Cold::Read { mib } | Cold::Mapped { mib }) =
        (format!("/data/{}.cold", actor.workload.name()), cold);
    File::create(&path)?.set_len((mib * MIB) as u64)?;
    if let Cold::Mapped { .. } = cold {
        return Ok(Some(sys::map_file(&path).inspect(touch)?));
    }
    let (file, mut buffer) = (File::open(path)?, vec![0; MIB]);
    (0..mib).try_for_each(|mib| file.read_exact_at(&mut buffer, (mib * MIB) as u64))?;
    Ok(None)
}

/// It holds about a quarter of a MiB. Messages this small are kept in slab.
fn full_socket() -> Result<[UnixDatagram; 2]> {
    setrlimit(Resource::RLIMIT_NOFILE, 100_000, 100_000)?;
    let (sender, receiver) = UnixDatagram::pair()?;
    sender.set_nonblocking(true)?;
    while sender.send(&[1; 3500]).is_ok() {}
    Ok([sender, receiver])
}

/// Forks, reads from the root disk and syncs a file, as a kubelet does all day.
fn beat(on_volume: bool) -> Result<()> {
    if sys::fork_and_wait().is_err() {
        Signal::ForkFailed.send();
        return Ok(());
    }
    open_direct("/data/probe")?.read_exact_at(&mut MmapMut::map_anon(PAGE)?, 0)?;
    for path in ["/data/state"].into_iter().chain(on_volume.then_some("/volume/state")) {
        let state = File::options().create(true).truncate(false).write(true).open(path)?;
        state.write_all_at(b"alive", 0)?;
        state.sync_data()?;
    }
    Signal::Beat.send();
    Ok(())
}

pub fn open_direct(path: &str) -> Result<File> {
    Ok(File::options().read(true).custom_flags(nix::libc::O_DIRECT).open(path)?)
}

/// Anonymous memory, all of it touched.
#[derive(Default)]
pub struct Heap {
    chunks: Vec<MmapMut>,
    /// What each page starts with. Swap compresses each page by itself, so they can be alike.
    noise: Vec<u8>,
}

impl Heap {
    const CHUNK: usize = 128 * 1024;

    /// `share` of each page is random.
    fn with_noise(share: f64) -> Self {
        let mut noise = vec![0; (share * PAGE as f64) as usize];
        fastrand::fill(&mut noise);
        Self { chunks: Vec::new(), noise }
    }

    fn touch(&mut self) {
        self.chunks
            .iter_mut()
            .for_each(|chunk| chunk.iter_mut().step_by(PAGE).for_each(|byte| *byte ^= 1));
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        self.chunks.truncate(bytes / Self::CHUNK);
        while self.chunks.len() < bytes / Self::CHUNK {
            let mut chunk = MmapMut::map_anon(Self::CHUNK)?;
            for page in chunk.chunks_mut(PAGE) {
                page[..self.noise.len()].copy_from_slice(&self.noise);
                page[0] = 1;
            }
            self.chunks.push(chunk);
        }
        Ok(())
    }
}
