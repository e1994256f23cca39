//! Swap, and the volume as a device-mapper or md device.

use std::{
    ffi::CString,
    fs::{self, File},
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result};
use foreshock_lab::plan::{MIB, Swap, Volume};
use nix::mount::{MsFlags, mount, umount};

use crate::{sys, work::PAGE};

// From linux/dm-ioctl.h.
const DEV_CREATE: u8 = 3;
const DEV_SUSPEND: u8 = 6;
const TABLE_LOAD: u8 = 9;
const SUSPEND_FLAG: u32 = 1 << 1;
const SKIP_LOCKFS_FLAG: u32 = 1 << 10;

pub fn swap_on(swap: Swap) -> Result<()> {
    let (path, mib) = match swap {
        Swap::OnRoot { mib } => ("/data/swap", mib),
        Swap::OnVolume { mib } => ("/volume/swap", mib),
        Swap::Zram { mib } => ("/dev/zram0", mib),
    };
    match swap {
        Swap::Zram { .. } => fs::write("/sys/block/zram0/disksize", format!("{mib}M"))?,
        _ => nix::fcntl::posix_fallocate(File::create(path)?, 0, (mib * MIB) as i64)?,
    }
    let file = File::options().write(true).open(path)?;
    // The header has its version and its last page at 1024, and ends with the magic.
    file.write_all_at(&[1, (mib * MIB / PAGE - 1) as u32].map(u32::to_ne_bytes).concat(), 1024)?;
    file.write_all_at(b"SWAPSPACE2", PAGE as u64 - 10)?;
    file.sync_all()?;
    Ok(sys::swap_on(&CString::new(path)?)?)
}

/// Mounts the volume anew, on the device that the plan asks for.
pub fn stack_volume(volume: Volume) -> Result<()> {
    let create = match volume {
        Volume::Disk => return Ok(()),
        Volume::DeviceMapper => create_linear_map,
        Volume::Raid1 => create_mirror,
    };
    umount("/volume")?;
    create(fs::read_to_string("/sys/block/vdb/size")?.trim().parse()?)?;
    Ok(mount(Some(volume.device()), "/volume", Some("ext4"), MsFlags::MS_NOATIME, None::<&str>)?)
}

/// An array without superblocks, as `mdadm --build --assume-clean` makes. The second disk
/// is a copy of the first from before the boot, which differs only in ext4's mount marks.
fn create_mirror(sectors: u64) -> Result<()> {
    let set = |file: &str, value: &str| {
        fs::write(format!("/sys/block/md0/md/{file}"), value)
            .with_context(|| format!("md's {file}"))
    };
    let kib = &(sectors / 2).to_string();
    fs::write("/sys/module/md_mod/parameters/new_array", "md0")?;
    set("metadata_version", "none")?;
    set("level", "raid1")?;
    set("raid_disks", "2")?;
    for (slot, disk) in ["vdb", "vdc"].into_iter().enumerate() {
        set("new_dev", &fs::read_to_string(format!("/sys/block/{disk}/dev"))?)?;
        set(&format!("dev-{disk}/size"), kib)?;
        set(&format!("dev-{disk}/slot"), &slot.to_string())?;
    }
    set("component_size", kib)?;
    set("resync_start", "none")?;
    set("array_state", "active")
}

fn create_linear_map(sectors: u64) -> Result<()> {
    // A `struct dm_target_spec`, then the target's parameters.
    let mut target = [[0; 8], sectors.to_ne_bytes(), [0; 8], *b"linear\0\0", [0; 8]].concat();
    target.extend(b"/dev/vdb 0\0");
    ask_mapper(DEV_CREATE, 0, &[])?;
    ask_mapper(TABLE_LOAD, 0, &target)?;
    set_suspended(false)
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
