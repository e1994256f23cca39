//! Where threads go to sleep, in case they never wake. `wchan` tells that only to
//! those who may trace the thread.

use aya_ebpf::{
    macros::map,
    maps::{Array, PerCpuArray},
    programs::RawTracePointContext,
};
use foreshock_ebpf::{Measure, Span, Stack};

use crate::kernel;

/// Unwinding takes about a microsecond, so each CPU does only so many in 2^28 ns.
const MOST_PER_PERIOD: u64 = 256;
const PERIOD_BITS: u32 = 28;

#[map]
static STACKS: Array<Stack> = Array::with_max_entries(Stack::SLOTS, 0);

/// The period and the count in it. A busy disk must not use up the turns of other waits.
#[map]
static TURNS: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(2, 0);

#[inline(always)]
pub fn keep(ctx: &RawTracePointContext, tid: u32, wait: &Span) {
    let (kind, period) = (wait.account.measure == Measure::WAIT_IO, wait.since_ns >> PERIOD_BITS);
    if kernel::count_in_period(&TURNS, kind.into(), period) <= MOST_PER_PERIOD {
        kernel::unwind_into(ctx, &STACKS, Stack::slot(tid), wait.since_ns);
    }
}
