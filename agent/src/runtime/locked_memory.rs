//! Keeps the agent in memory. In thrash, the kernel evicts everybody's code.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    sys::{
        mman::{MlockAllFlags, mlockall},
        resource::{Resource, getrlimit, setrlimit},
    },
};

use crate::sample::units::Bytes;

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
pub fn lock_code() -> Result<()> {
    mlockall(MlockAllFlags::MCL_CURRENT)
        .context("the agent may stall with the node; run as root, or with CAP_IPC_LOCK")
}

/// Gives back what is free, such as the tens of MiB that parsing BTF has left, and
/// from then on locks each page of heap or stack when it is first used.
pub fn lock_heap() {
    const ALLOWANCE_BYTES: usize = 256 << 20;
    #[cfg(target_env = "gnu")]
    // SAFETY: none of these calls touches the memory that it is told of.
    unsafe {
        // The kernel takes no locked page back. The one heap ends at the break.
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

/// After a crowd of cgroups or clients has gone, gives back the memory that it took.
/// `is_calm` says that the node is in no trouble, so that locking does not stall.
pub async fn keep_trim(is_calm: impl Fn() -> bool) {
    const WORTH_IT: Bytes = Bytes::mib(1);
    let mut least = slack();
    loop {
        tokio::time::sleep(Duration::from_secs(20)).await;
        let now = slack();
        least = least.min(now);
        if now > least + WORTH_IT && is_calm() {
            lock_heap();
            least = slack();
        }
    }
}

/// Resident memory that no allocation accounts for.
fn slack() -> Bytes {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let [resident] = crate::sources::pick(&status, ["RssAnon"]);
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallinfo` has no preconditions. Its successor needs glibc 2.33.
    let allocated = unsafe { nix::libc::mallinfo() };
    #[cfg(target_env = "gnu")]
    let resident = resident.map(|kib| {
        kib.saturating_sub((allocated.uordblks as u64 + allocated.hblkhd as u64) / 1024)
    });
    Bytes::kib(resident.unwrap_or(0))
}
