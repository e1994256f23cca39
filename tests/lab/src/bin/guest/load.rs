//! Work that many threads do at once.

use std::{
    fs::File,
    hint::black_box,
    os::unix::fs::{FileExt, OpenOptionsExt},
    process::Command,
    sync::Arc,
    thread,
};

use anyhow::Result;
use foreshock_lab::plan::{Load, MIB, Volume};
use memmap2::{Advice, Mmap, MmapMut};
use nix::libc::O_DIRECT;

use crate::{
    sys,
    work::{Heap, PAGE, open_direct, touch},
};

/// Where the disks hold no file.
pub const UNUSED: u64 = 1500 * MIB as u64;
const SPAN: usize = 200 * MIB;

pub fn spawn(work: impl FnOnce() -> Result<()> + Send + 'static) -> std::io::Result<()> {
    let work = || work().inspect_err(|error| eprintln!("a worker failed: {error:#}"));
    thread::Builder::new().stack_size(64 * 1024).spawn(work).map(drop)
}

/// What the load needs before the start: for faults, a map that has filled its limit.
pub fn prepare(load: Load, volume: Volume) -> Result<Option<Arc<Mmap>>> {
    let Load::PageFaults { on_volume, region } = load else { return Ok(None) };
    let disk = if on_volume { volume.device() } else { "/dev/vda" };
    let map = sys::map_disk(disk, UNUSED + (region * SPAN) as u64, SPAN)?;
    touch(&map);
    map.advise(Advice::Random)?;
    Ok(Some(Arc::new(map)))
}

pub fn run(load: Load, volume: Volume, number: usize, map: Option<&Mmap>) -> Result<()> {
    let page = || fastrand::usize(..SPAN / PAGE) * PAGE;
    match load {
        Load::Spin => loop {
            black_box(page());
        },
        Load::Compile => loop {
            Command::new("/bin/guest").arg("compile").status()?;
        },
        Load::ReadDirect => {
            let (disk, mut buffer) = (open_direct("/dev/vda")?, MmapMut::map_anon(PAGE)?);
            loop {
                disk.read_exact_at(&mut buffer, UNUSED + page() as u64)?;
            }
        }
        Load::WriteDirect => {
            let disk = File::options().write(true).custom_flags(O_DIRECT).open(volume.device())?;
            let buffer = MmapMut::map_anon(PAGE)?;
            loop {
                disk.write_all_at(&buffer, UNUSED + page() as u64)?;
            }
        }
        Load::WriteBuffered => {
            let (file, buffer) = (File::create(format!("/data/written-{number}"))?, vec![1; MIB]);
            (0..600).cycle().try_for_each(|mib| Ok(file.write_all_at(&buffer, (mib * MIB) as u64)?))
        }
        Load::PageFaults { .. } => loop {
            black_box(map.map(|map| map[page()]));
        },
    }
}

pub fn compile() -> Result<()> {
    let mut heap = Heap::default();
    heap.resize(fastrand::usize(2..12) * MIB)?;
    black_box(
        (0..fastrand::u64(10_000_000..40_000_000)).fold(0, |sum, number| black_box(sum ^ number)),
    );
    Ok(())
}
