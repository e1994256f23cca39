//! Keeps the agent in memory. In thrash, the kernel evicts everybody's code.

use std::time::Duration;

use nix::{
    errno::Errno,
    sys::{
        mman::{MlockAllFlags, mlockall},
        resource::{Resource, getrlimit, setrlimit},
    },
};
use procfs_core::{FromRead, process::StatM};

use crate::sample::{Problem, units::Bytes};

/// Free heap of less than this is not worth giving back to the kernel. It is a guess, set against
/// the agent's budget of 16 MiB.
const TRIM_THRESHOLD: Bytes = Bytes::mib(1);

/// How often the heap is checked for memory to give back. A guess.
const TRIM_INTERVAL: Duration = Duration::from_secs(20);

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
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, TRIM_THRESHOLD.0 as _);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, TRIM_THRESHOLD.0 as _);
    }
    // A static binary would load the host's NSS modules, built for another glibc.
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    // SAFETY: both are C strings, and no other thread exists yet.
    unsafe {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
    }
}

/// Reads in and locks the program and its libraries, cold paths included. On a node
/// without swap, nothing else of the agent can be evicted.
///
/// It fills all that is mapped, so call it before the heap grows or a thread starts.
pub fn lock_code() -> Result<(), Problem> {
    mlockall(MlockAllFlags::MCL_CURRENT).map_err(|error| {
        Problem::new("the agent may stall with the node")
            .with_fix("run as root, or with CAP_IPC_LOCK")
            .with_error(error)
    })
}

/// Gives back what is free, such as the tens of MiB that parsing BTF has left, and
/// from then on locks each page of heap or stack when it is first used.
pub fn lock_heap() {
    /// Future memory is locked only if the memlock limit leaves this much room. It is four times
    /// what the agent was measured to take with 2,500 pods (docs/cost.md).
    const ALLOWANCE_BYTES: usize = 256 << 20;
    #[cfg(target_env = "gnu")]
    // SAFETY: none of these calls touches the memory that it is told of.
    unsafe {
        // `malloc_trim` cannot release locked pages, so unlock the heap first. With a single
        // arena, the heap is the range that ends at the program break.
        let length = nix::libc::mallinfo().arena as usize;
        nix::libc::munlock(nix::libc::sbrk(0).wrapping_byte_sub(length), length);
        nix::libc::malloc_trim(0);
    }
    let in_use =
        MlockAllFlags::MCL_CURRENT | MlockAllFlags::from_bits_retain(nix::libc::MCL_ONFAULT);
    let future = MlockAllFlags::MCL_FUTURE;
    let mut allowance = Vec::<u8>::new();
    // Under a memlock limit, locking future memory would make allocations fail.
    let _ = match mlockall(in_use | future) {
        Ok(()) if allowance.try_reserve(ALLOWANCE_BYTES).is_err() => mlockall(in_use),
        // Before 4.4, a lock also fills the pages that are never used.
        Err(Errno::EINVAL) => match getrlimit(Resource::RLIMIT_MEMLOCK) {
            Ok((nix::libc::RLIM_INFINITY, _)) => mlockall(MlockAllFlags::MCL_CURRENT | future),
            _ => mlockall(MlockAllFlags::MCL_CURRENT),
        },
        result => result,
    };
    std::hint::black_box(allowance);
}

/// Gives free heap back to the kernel, as after many cgroups or clients have gone. Locking the
/// heap again can stall on a node that is short of memory, so it waits until `is_calm`.
pub async fn trim_periodically(is_calm: impl Fn() -> bool) {
    let mut least = unallocated_resident();
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        let now = unallocated_resident();
        least = least.min(now);
        if now > least + TRIM_THRESHOLD && is_calm() {
            lock_heap();
            least = unallocated_resident();
        }
    }
}

/// The agent's resident anonymous memory, less what is allocated.
fn unallocated_resident() -> Bytes {
    let statm = StatM::from_file("/proc/self/statm");
    let pages = statm.map_or(0, |statm| statm.resident.saturating_sub(statm.shared));
    let resident = Bytes(pages * rustix::param::page_size() as u64);
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallinfo` has no preconditions. Its successor needs glibc 2.33.
    let allocated = unsafe { nix::libc::mallinfo() };
    #[cfg(target_env = "gnu")]
    let resident = resident - Bytes(allocated.uordblks as u64) - Bytes(allocated.hblkhd as u64);
    resident
}
