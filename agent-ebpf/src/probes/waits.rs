//! D state, from `sched_switch` to `sched_wakeup`.
//!
//! `sched_waking` can come before the switch and leave a wait open for ever, and
//! the switch back in would add the time on the run queue.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use foreshock_ebpf::{Account, KERNEL_THREAD, Measure, Span, SpanKey};

use crate::{
    kernel::{self, Address, offset},
    spans, stacks,
};

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
const TASK_NOLOAD: u32 = 0x400;
const PF_MEMALLOC: u32 = 0x800;
const PF_KTHREAD: u32 = 0x20_0000;
/// Marks a paused container before 6.1. Later it is unused or marks kcompactd.
const PF_FROZEN: u32 = 0x1_0000;

#[raw_tracepoint]
fn wait_begin(ctx: RawTracePointContext) {
    let preempted = ctx.arg::<u64>(0) != 0;
    let task = Address(ctx.arg(1));
    if preempted || !in_d_state(task) {
        return;
    }
    let flags: u32 = task.read(offset!(task_flags));
    if flags & PF_FROZEN != 0 {
        return;
    }
    // A refault is both a memory stall and iowait; memory is the cause. Kernel threads
    // such as xfsaild have PF_MEMALLOC for life.
    let is_reclaiming = flags & (PF_MEMALLOC | PF_KTHREAD) == PF_MEMALLOC;
    let measure = if is_reclaiming || task.bit(offset!(task_in_memstall_bit)) {
        Measure::WAIT_MEMORY
    } else if task.bit(offset!(task_in_iowait_bit)) {
        Measure::WAIT_IO
    } else {
        Measure::WAIT_OTHER
    };
    let detail = if flags & PF_KTHREAD != 0 { KERNEL_THREAD } else { 0 };
    let span = Span {
        account: Account { measure, owner: task.task_cgroup_id(), detail },
        since_ns: kernel::now_ns(),
        subject: task.0,
    };
    let key = key_of(task);
    spans::open(key, span);
    if detail != KERNEL_THREAD && measure != Measure::WAIT_MEMORY {
        stacks::keep(&ctx, key.0 as u32, &span);
    }
}

#[raw_tracepoint]
fn wait_end(ctx: RawTracePointContext) {
    spans::close(key_of(Address(ctx.arg(0))));
}

#[inline(always)]
pub fn is_waiting(key: SpanKey, span: &Span) -> bool {
    let task = Address(span.subject);
    task.0 == 0 || (key_of(task) == key && in_d_state(task))
}

#[inline(always)]
fn key_of(task: Address) -> SpanKey {
    SpanKey::wait(task.read(offset!(task_pid)))
}

/// The load average's test. It reads the task because the tracepoint's own state
/// argument is missing on 5.10, and stale on 6.1 after a fatal signal.
#[inline(always)]
fn in_d_state(task: Address) -> bool {
    let state: u32 = task.read(offset!(task_state));
    state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE
}
