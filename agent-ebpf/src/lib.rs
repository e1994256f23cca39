//! The types that the probes and the agent share.
//!
//! Everything that the probes measure is a span of time. A [`Span`] sits in the
//! `OPEN` map while it lasts. When it ends, its length is added to the [`Total`]
//! of its [`Account`] in the `TOTALS` map.
//!
//! All types are made of `u64` or `u32` alone, so they have no padding.
#![no_std]

/// Capacity of `OPEN` and of `TOTALS`. It is a guess, with which all maps were measured at 2.7 MiB.
pub const MAP_ENTRIES: u32 = 16_384;

/// Upper bounds of the block latency buckets, in nanoseconds. One more bucket
/// holds the rest.
pub const LATENCY_BOUNDS_NS: [u64; 7] =
    [1_000_000, 4_000_000, 16_000_000, 64_000_000, 256_000_000, 1_024_000_000, 4_096_000_000];

/// What an account measures. It decides the meaning of the account's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Measure(u64);

impl Measure {
    /// For the three waits, `detail` is [`KERNEL_THREAD`] or 0.
    ///
    /// D state during reclaim or a wait for a refaulted page.
    pub const WAIT_MEMORY: Self = Self(1);
    /// D state that the kernel counts as iowait.
    pub const WAIT_IO: Self = Self(2);
    /// Any other D state.
    pub const WAIT_OTHER: Self = Self(3);
    /// Direct reclaim. `detail` is the cgroup whose limit was hit, or 0.
    pub const RECLAIM: Self = Self(4);
    /// Block requests. `owner` is an IO cgroup or 0, and `detail` the disk.
    pub const REQUEST: Self = Self(5);
    /// Block requests again. `owner` is the latency bucket, `detail` the disk.
    pub const LATENCY: Self = Self(6);

    pub const fn is_wait(self) -> bool {
        matches!(self, Self::WAIT_MEMORY | Self::WAIT_IO | Self::WAIT_OTHER)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Account {
    pub measure: Measure,
    /// A cgroup id, unless the measure says otherwise.
    pub owner: u64,
    pub detail: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Total {
    pub nanos: u64,
    pub count: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Span {
    pub account: Account,
    /// On `CLOCK_MONOTONIC`.
    pub since_ns: u64,
    /// The address of the task or request, or 0 if the agent opened the span.
    pub subject: u64,
}

/// The key of an open span. Kernel addresses lie far above both task ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct SpanKey(pub u64);

impl SpanKey {
    pub const fn wait(tid: u32) -> Self {
        Self(tid as u64)
    }

    /// A task can sleep while it reclaims, so the two need a key each.
    pub const fn reclaim(tid: u32) -> Self {
        Self(1 << 32 | tid as u64)
    }

    pub const fn request(address: u64) -> Self {
        Self(address)
    }
}

/// Where a user thread went to sleep. The `STACKS` array holds the latest for each slot.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Stack {
    /// That of the wait's span, which tells whether the slot has been taken over.
    pub since_ns: u64,
    /// Return addresses, the innermost first, then zeros. The probe and the
    /// scheduler take up to ten.
    pub frames: [u64; 14],
}

impl Stack {
    /// A guess. Threads that share a slot overwrite each other, and then have no wait site.
    pub const SLOTS: u32 = 2048;

    pub const fn slot(tid: u32) -> u32 {
        tid % Self::SLOTS
    }
}

/// Some drivers park their kernel threads in D state, so these are told apart.
pub const KERNEL_THREAD: u64 = 1;

/// A disk's device number, as it stands in an account's `detail`.
pub const fn disk_number(major: u32, minor: u32) -> u64 {
    (major as u64) << 32 | minor as u64
}

/// Marks a field of [`Layout`] that this kernel or host does not have.
pub const ABSENT: u32 = u32::MAX;

/// Offsets into the running kernel's structures, in bytes unless named `_bit`.
/// Rust has no CO-RE relocations, so the agent fills this in from BTF.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Layout {
    pub task_state: u32,
    pub task_flags: u32,
    pub task_pid: u32,
    pub task_cgroups: u32,
    pub task_reclaim_state: u32,
    pub task_in_iowait_bit: u32,
    /// Absent in a kernel built without PSI.
    pub task_in_memstall_bit: u32,
    /// The memory controller's slot. Absent where the v2 tree is the one to use.
    pub css_set_memory: u32,
    pub css_set_unified: u32,
    pub css_cgroup: u32,
    pub cgroup_kn: u32,
    pub kernfs_id: u32,
    pub scan_control_reclaim_state: u32,
    /// Absent in a kernel built without the memory controller, as is the next.
    pub scan_control_target: u32,
    pub memcg_cgroup: u32,
    /// Absent from 5.17, where the way to the disk leads through the queue.
    pub request_disk: u32,
    pub request_queue: u32,
    pub request_bio: u32,
    pub request_bytes_left: u32,
    pub request_start_ns: u32,
    pub request_ref: u32,
    /// `RQF_IO_STAT` within `rq_flags`. Absent where BTF does not name it, which is on kernels that
    /// reset `start_time_ns` for every request.
    pub request_has_stats_bit: u32,
    pub queue_disk: u32,
    pub disk_major: u32,
    pub disk_minor: u32,
    /// Absent in a kernel built without the IO controller, as are the next two.
    pub bio_blkg: u32,
    pub blkg_blkcg: u32,
    pub blkcg_cgroup: u32,
}
