//! Swap, and the volume as a device-mapper device.

use std::{ffi::CStr, fs::File, os::unix::fs::FileExt};

use anyhow::Result;
use foreshock_lab::plan::{MIB, Swap};
use nix::mount::{MsFlags, mount, umount};

use crate::{sys, work::PAGE};

// From linux/dm-ioctl.h.
const DEV_CREATE: u8 = 3;
const DEV_SUSPEND: u8 = 6;
const TABLE_LOAD: u8 = 9;
const SUSPEND_FLAG: u32 = 1 << 1;
const SKIP_LOCKFS_FLAG: u32 = 1 << 10;

pub fn swap_on(swap: Swap) -> Result<()> {
    let (path, mib): (&CStr, _) = match swap {
        Swap::OnVolume { mib } => {
            nix::fcntl::posix_fallocate(File::create("/volume/swap")?, 0, (mib * MIB) as i64)?;
            (c"/volume/swap", mib)
        }
        Swap::Zram { mib } => {
            std::fs::write("/sys/block/zram0/disksize", format!("{mib}M"))?;
            (c"/dev/zram0", mib)
        }
    };
    let file = File::options().write(true).open(path.to_str()?)?;
    // The header has its version and its last page at 1024, and ends with the magic.
    file.write_all_at(&[1, (mib * MIB / PAGE - 1) as u32].map(u32::to_ne_bytes).concat(), 1024)?;
    file.write_all_at(b"SWAPSPACE2", PAGE as u64 - 10)?;
    file.sync_all()?;
    Ok(sys::swap_on(path)?)
}

/// Mounts the volume anew, through a linear map of its disk.
pub fn map_volume() -> Result<()> {
    umount("/volume")?;
    let sectors: u64 = std::fs::read_to_string("/sys/block/vdb/size")?.trim().parse()?;
    // A `struct dm_target_spec`, then the target's parameters.
    let mut target = [[0; 8], sectors.to_ne_bytes(), [0; 8], *b"linear\0\0", [0; 8]].concat();
    target.extend(b"/dev/vdb 0\0");
    ask_mapper(DEV_CREATE, 0, &[])?;
    ask_mapper(TABLE_LOAD, 0, &target)?;
    set_suspended(false)?;
    Ok(mount(Some("/dev/dm-0"), "/volume", Some("ext4"), MsFlags::MS_NOATIME, None::<&str>)?)
}

/// The filesystem is not told, so its requests hang as on a lost disk.
pub fn set_suspended(suspended: bool) -> Result<()> {
    ask_mapper(DEV_SUSPEND, if suspended { SUSPEND_FLAG | SKIP_LOCKFS_FLAG } else { 0 }, &[])
}

fn ask_mapper(command: u8, flags: u32, target: &[u8]) -> Result<()> {
    let (mut message, targets) = ([0; 1024], u32::from(!target.is_empty()));
    // A `struct dm_ioctl`: version, size, start of the data, targets, open count, flags.
    let head = [4, 0, 0, message.len() as u32, sys::DM_HEAD as u32, targets, 0, flags];
    message[..32].copy_from_slice(&head.map(u32::to_ne_bytes).concat());
    message[48..54].copy_from_slice(b"volume");
    message[sys::DM_HEAD..][..target.len()].copy_from_slice(target);
    sys::device_mapper(command, &mut message)
}
