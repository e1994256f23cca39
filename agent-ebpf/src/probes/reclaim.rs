//! Direct reclaim, between `mm_vmscan_{direct,memcg}_reclaim_begin` and `_end`.

use aya_ebpf::{
    helpers::bpf_get_current_pid_tgid, macros::raw_tracepoint, programs::RawTracePointContext,
};
use foreshock_ebpf::{Account, Measure, Span, SpanKey};

use crate::{
    kernel::{self, Address, offset},
    spans,
};

#[raw_tracepoint]
fn reclaim_begin(_: RawTracePointContext) {
    let task = kernel::current_task();
    let account = Account {
        measure: Measure::RECLAIM,
        owner: task.task_cgroup_id(),
        detail: limited_cgroup_id(task),
    };
    spans::open(current_key(), Span { account, since_ns: kernel::now_ns(), subject: task.0 });
}

#[raw_tracepoint]
fn reclaim_end(_: RawTracePointContext) {
    spans::close(current_key());
}

#[inline(always)]
fn current_key() -> SpanKey {
    SpanKey::reclaim(bpf_get_current_pid_tgid() as u32)
}

/// Whose limit the task has hit, or 0 if the node is short.
///
/// Up to 6.12 the tracepoint does not say. But the task's `reclaim_state` already
/// points into the `scan_control` of this reclaim, which does.
#[inline(always)]
fn limited_cgroup_id(task: Address) -> u64 {
    let state = task.follow(offset!(task_reclaim_state));
    Address(state.0.wrapping_sub(offset!(scan_control_reclaim_state).into()))
        .follow(offset!(scan_control_target))
        .follow(offset!(memcg_cgroup))
        .cgroup_id()
}
