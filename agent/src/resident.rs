//! Keeps the agent in memory. In thrash, the kernel evicts everybody's code.

use anyhow::{Context, Result};
use nix::sys::{
    mman::{MlockAllFlags, mlockall},
    resource::{Resource, getrlimit, setrlimit},
};

/// Call before the first thread starts, and before the probes load: up to 5.10
/// their maps count against the memlock limit.
pub fn prepare() {
    if setrlimit(Resource::RLIMIT_MEMLOCK, nix::libc::RLIM_INFINITY, nix::libc::RLIM_INFINITY)
        .is_err()
        && let Ok((_, most)) = getrlimit(Resource::RLIMIT_MEMLOCK)
    {
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, most, most);
    }
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
    // With THP always on, one touched byte of heap or stack would cost 2 MiB.
    let _ = nix::sys::prctl::set_thp_disable(true);
    // glibc would give each thread a heap of its own, and keep freed blocks of up
    // to 32 MiB once it has seen one.
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets parameters, and no other thread exists yet.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 1 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

/// Reads in and locks the program and its libraries, cold paths included. On a node
/// without swap, nothing else of the agent can be evicted.
///
/// It fills all that is mapped, so call it before the heap grows or a thread starts.
pub fn lock_code() -> Result<()> {
    mlockall(MlockAllFlags::MCL_CURRENT)
        .context("the agent may stall with the node; run as root, or with CAP_IPC_LOCK")
}

/// Gives back the tens of MiB that parsing BTF has left, and from then on locks
/// each page of heap or stack when it is first used.
pub fn lock_heap() {
    const ALLOWANCE_BYTES: usize = 256 << 20;
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        nix::libc::malloc_trim(0);
    }
    let in_use =
        MlockAllFlags::MCL_CURRENT | MlockAllFlags::from_bits_retain(nix::libc::MCL_ONFAULT);
    let mut allowance = Vec::<u8>::new();
    // Under a memlock limit, locking future memory would make allocations fail.
    if mlockall(in_use | MlockAllFlags::MCL_FUTURE).is_ok()
        && allowance.try_reserve(ALLOWANCE_BYTES).is_err()
    {
        let _ = mlockall(in_use);
    }
    std::hint::black_box(allowance);
}
