//! Gives up the capabilities that only start-up needs. BPF and PERFMON together can
//! read all of the kernel's memory.

use anyhow::{Context, Result};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// To lock its heap as it grows, to write to a record folder and read log links that
/// others own, and to see threads under `hidepid` and their `wchan`.
const STILL_NEEDED: CapabilitySet = CapabilitySet::IPC_LOCK
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::DAC_READ_SEARCH)
    .union(CapabilitySet::SYS_PTRACE);

/// Before 5.19, `kernel.unprivileged_bpf_disabled` also guards reads of an open map,
/// and either of these passes it.
const FOR_MAPS: [CapabilitySet; 2] = [CapabilitySet::BPF, CapabilitySet::SYS_ADMIN];

/// Capabilities belong to a thread, so call it before another starts.
pub fn drop_unneeded(can_read_maps: impl Fn() -> bool) -> Result<()> {
    let narrow = || {
        let held = capabilities(None)?.permitted;
        let set = |effective, permitted| {
            let inheritable = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective, permitted, inheritable })
        };
        let mut kept = held & STILL_NEEDED;
        set(kept, held)?;
        if !can_read_maps() {
            kept.extend(FOR_MAPS.into_iter().find(|&capability| held.contains(capability)));
        }
        set(kept, kept)?;
        // Otherwise root would get them all back by running a program.
        rustix::thread::set_no_new_privs(true)
    };
    narrow().context("a security policy refuses capset or prctl")
}
