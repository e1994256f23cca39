//! Foreshock's probes. All are raw tracepoints, which need neither kprobes nor
//! tracefs, and each does constant work per event.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod block;
#[expect(unsafe_code, reason = "reads kernel memory and shared map values")]
mod kernel;
mod reclaim;
mod spans;
mod stacks;
mod waits;

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use foreshock_ebpf::{Measure, SpanKey};

/// Drops the span with the given key if its task or request has moved on.
///
/// The kernel skips a program that re-enters on one CPU, so a span can lose its
/// end. This program is never attached: the agent runs it on old spans.
#[raw_tracepoint]
fn verify(ctx: RawTracePointContext) {
    let key = SpanKey(ctx.arg(0));
    let Some(span) = spans::get(key) else {
        return;
    };
    let lasts = if span.account.measure == Measure::REQUEST {
        block::is_in_flight(&span)
    } else {
        waits::is_waiting(key, &span)
    };
    if !lasts {
        spans::discard(key);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
