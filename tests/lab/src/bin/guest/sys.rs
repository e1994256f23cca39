//! The system calls that need `unsafe`.

use std::{
    fs::File,
    io::Write,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::Command,
};

use anyhow::Result;
use memmap2::Mmap;
use nix::{
    sys::{
        mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous},
        wait::waitpid,
    },
    unistd::{ForkResult, fork},
};

pub fn map_file(path: &str) -> Result<Mmap> {
    // SAFETY: nothing in the guest changes or truncates the mapped files.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

/// Maps a part of a disk that its filesystem does not use.
pub fn map_disk(path: &str, offset: u64, length: usize) -> Result<Mmap> {
    // SAFETY: nothing in the guest writes there, and the bytes are only touched.
    Ok(unsafe { memmap2::MmapOptions::new().offset(offset).len(length).map(&File::open(path)?) }?)
}

/// Anonymous memory that stays mapped for good, and takes no room until it is touched.
/// `sharing` is `MAP_SHARED` or `MAP_PRIVATE`.
pub fn reserve(length: usize, sharing: MapFlags) -> Result<&'static mut [u8]> {
    let (size, access) = (length.try_into()?, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
    // SAFETY: the mapping is new, zeroed and never unmapped, and this is its only reference.
    unsafe {
        let start = mmap_anonymous(None, size, access, sharing | MapFlags::MAP_NORESERVE)?;
        // Otherwise it would grow in steps of 2 MiB.
        madvise(start, length, MmapAdvise::MADV_NOHUGEPAGE)?;
        Ok(std::slice::from_raw_parts_mut(start.as_ptr().cast(), length))
    }
}

pub fn swap_on(file: &std::ffi::CStr) -> nix::Result<()> {
    // SAFETY: the path is a valid C string.
    nix::errno::Errno::result(unsafe { nix::libc::swapon(file.as_ptr(), 0) }).map(drop)
}

/// Forks a child that exits at once.
pub fn fork_and_wait() -> nix::Result<()> {
    // SAFETY: the child calls nothing but `_exit`.
    match unsafe { fork() }? {
        // SAFETY: `_exit` is safe to call after a fork.
        ForkResult::Child => unsafe { nix::libc::_exit(0) },
        ForkResult::Parent { child } => waitpid(child, None).map(drop),
    }
}

/// Makes the command join cgroups before it runs, so that they are charged for all
/// that it does. `members` are their open `cgroup.procs`.
pub fn join_before_exec(command: &mut Command, members: Vec<File>) {
    // SAFETY: the closure only calls `write`, and allocates nothing.
    unsafe {
        command.pre_exec(move || members.iter().try_for_each(|mut file| file.write_all(b"0")))
    };
}

nix::ioctl_readwrite!(fifreeze, b'X', 119, nix::libc::c_int);
nix::ioctl_readwrite!(fithaw, b'X', 120, nix::libc::c_int);

pub fn set_frozen(mount: &str, frozen: bool) -> Result<()> {
    let mount = File::open(mount)?;
    let request = if frozen { fifreeze } else { fithaw };
    // SAFETY: both requests ignore their argument.
    unsafe { request(mount.as_raw_fd(), &mut 0) }?;
    Ok(())
}

/// The size of `struct dm_ioctl`.
pub const DM_HEAD: usize = 312;

pub fn device_mapper(command: u8, message: &mut [u8; 1024]) -> Result<()> {
    let (control, request) =
        (File::open("/dev/mapper/control")?, nix::request_code_readwrite!(0xfd, command, DM_HEAD));
    // SAFETY: the kernel keeps within the size that the message states, which is its length.
    nix::errno::Errno::result(unsafe { nix::libc::ioctl(control.as_raw_fd(), request, message) })?;
    Ok(())
}
