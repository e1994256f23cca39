//! Safe wrappers around all that the probes need of the kernel.

use aya_ebpf::{
    EbpfContext, Global,
    helpers::{bpf_get_current_task, bpf_get_stack, bpf_ktime_get_ns, bpf_probe_read_kernel},
    maps::{Array, HashMap, PerCpuArray},
};
use foreshock_ebpf::{ABSENT, Layout, Stack};

/// The helper that reads kernel memory is offered to GPL-compatible programs only.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[unsafe(no_mangle)]
// SAFETY: a `Layout` is made of integers.
pub static LAYOUT: Global<Layout> = Global::new(unsafe { core::mem::zeroed() });

/// One field of the layout. Loading all of it would copy it to the stack.
macro_rules! offset {
    ($field:ident) => {
        $crate::kernel::layout_field(core::mem::offset_of!(foreshock_ebpf::Layout, $field))
    };
}
pub(crate) use offset;

#[inline(always)]
pub fn layout_field(at: usize) -> u32 {
    // SAFETY: `at` is the offset of a `u32` in the layout, which `Global` wraps
    // transparently. The read is volatile because the loader sets the value.
    unsafe { (&raw const LAYOUT).byte_add(at).cast::<u32>().read_volatile() }
}

/// The address of a kernel structure.
#[derive(Clone, Copy)]
pub struct Address(pub u64);

impl Address {
    /// Reads an integer field. An absent field or a bad address reads as 0.
    #[inline(always)]
    pub fn read<T: Default>(self, offset: u32) -> T {
        // A fault is harmless but slow, and null is common.
        if offset == ABSENT || self.0 == 0 {
            return T::default();
        }
        let field = self.0.wrapping_add(offset.into()) as *const T;
        // SAFETY: the helper checks the address, and callers read only integers.
        unsafe { bpf_probe_read_kernel(field) }.unwrap_or_default()
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    /// Reads a one-bit field, on a little-endian machine.
    #[inline(always)]
    pub fn bit(self, bit: u32) -> bool {
        bit != ABSENT && self.read::<u8>(bit / 8) >> (bit % 8) & 1 == 1
    }

    /// The id of this `struct cgroup`, which equals its directory's inode.
    #[inline(always)]
    pub fn cgroup_id(self) -> u64 {
        self.follow(offset!(cgroup_kn)).read(offset!(kernfs_id))
    }

    /// The cgroup of this task. `bpf_get_current_cgroup_id` knows only v2.
    #[inline(always)]
    pub fn task_cgroup_id(self) -> u64 {
        let set = self.follow(offset!(task_cgroups));
        match offset!(css_set_memory) {
            ABSENT => set.follow(offset!(css_set_unified)),
            slot => set.follow(slot).follow(offset!(css_cgroup)),
        }
        .cgroup_id()
    }
}

#[inline(always)]
pub fn current_task() -> Address {
    // SAFETY: the helper has no preconditions.
    Address(unsafe { bpf_get_current_task() })
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn lookup<K, V: Copy>(map: &HashMap<K, V>, key: &K) -> Option<V> {
    // SAFETY: the map is preallocated, so its memory outlives any element.
    unsafe { map.get(key) }.copied()
}

/// Adds to each counter of an element. Returns whether the element exists.
#[inline(always)]
pub fn add_to<K>(map: &HashMap<K, [u64; 2]>, key: &K, amounts: [u64; 2]) -> bool {
    let Some(value) = map.get_ptr_mut(key) else {
        return false;
    };
    // SAFETY: as for `lookup`.
    unsafe {
        atomic_add(&raw mut (*value)[0], amounts[0]);
        atomic_add(&raw mut (*value)[1], amounts[1]);
    }
    true
}

#[inline(always)]
pub fn increment(counter: &Array<u64>) {
    if let Some(value) = counter.get_ptr_mut(0) {
        // SAFETY: array elements are never freed.
        unsafe { atomic_add(value, 1) }
    }
}

/// Counts one more event, from zero in each new period, and returns the count.
#[inline(always)]
pub fn count_in_period(counts: &PerCpuArray<[u64; 2]>, index: u32, period: u64) -> u64 {
    // SAFETY: the element is this CPU's, and a program does not re-enter on one CPU.
    let Some([counted, count]) = counts.get_ptr_mut(index).map(|value| unsafe { &mut *value })
    else {
        return u64::MAX;
    };
    *count = if *counted == period { *count + 1 } else { 1 };
    *counted = period;
    *count
}

/// Writes the running task's kernel stack into a slot.
#[inline(always)]
pub fn unwind_into(ctx: &impl EbpfContext, stacks: &Array<Stack>, slot: u32, since_ns: u64) {
    let Some(stack) = stacks.get_ptr_mut(slot) else {
        return;
    };
    // SAFETY: array elements are never freed, and the helper fills only `frames`.
    unsafe {
        (*stack).since_ns = since_ns;
        let length = size_of_val(&(*stack).frames) as u32;
        bpf_get_stack(ctx.as_ptr(), (&raw mut (*stack).frames).cast(), length, 0);
    }
}

/// Spelt out because 5.10 knows the atomic add only without a fetch.
#[inline(always)]
unsafe fn atomic_add(counter: *mut u64, amount: u64) {
    // SAFETY: the caller passes a pointer into a map value.
    unsafe { core::arch::asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) counter, in(reg) amount) }
}
