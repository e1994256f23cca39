//! Where threads go to sleep, in case they never wake. `wchan` tells that only to
//! those who may trace the thread.

use aya_ebpf::{
    macros::map,
    maps::{Array, PerCpuArray},
    programs::RawTracePointContext,
};
use foreshock_ebpf::{Measure, Span, Stack};

use crate::kernel;

/// Unwinding takes about a microsecond, so each CPU does only so many in a period of 2^28 ns,
/// which is about a quarter of a second. The number is a guess.
const MOST_PER_PERIOD: u64 = 256;
const PERIOD_BITS: u32 = 28;

#[map]
static STACKS: Array<Stack> = Array::with_max_entries(Stack::SLOTS, 0);

/// The current period and the stacks taken in it, for other waits and for iowait. They are counted
/// apart, so that a busy disk does not use up the allowance of a hung mount.
#[map]
static TURNS: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(2, 0);

#[inline(always)]
pub fn keep(ctx: &RawTracePointContext, tid: u32, wait: &Span) {
    let (kind, period) = (wait.account.measure == Measure::WAIT_IO, wait.since_ns >> PERIOD_BITS);
    if kernel::count_in_period(&TURNS, kind.into(), period) <= MOST_PER_PERIOD {
        kernel::unwind_into(ctx, &STACKS, Stack::slot(tid), wait.since_ns);
    }
}
