//! Block requests, from `block_rq_insert` or `block_rq_issue` to
//! `block_rq_complete`. A request that `block_rq_merge` absorbs never completes.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use foreshock_ebpf::{ABSENT, Account, LATENCY_BOUNDS_NS, Measure, Span, SpanKey, disk_number};

use crate::{
    kernel::{self, Address, offset},
    spans,
};

#[raw_tracepoint]
fn request_begin(ctx: RawTracePointContext) {
    begin(Address(ctx.arg(0)));
}

/// Before 5.10.137 the request follows a queue argument.
#[raw_tracepoint]
fn request_begin_after_queue(ctx: RawTracePointContext) {
    begin(Address(ctx.arg(1)));
}

#[raw_tracepoint]
fn request_merge(ctx: RawTracePointContext) {
    spans::discard(SpanKey::request(ctx.arg(0)));
}

#[raw_tracepoint]
fn request_merge_after_queue(ctx: RawTracePointContext) {
    spans::discard(SpanKey::request(ctx.arg(1)));
}

#[raw_tracepoint]
fn request_end(ctx: RawTracePointContext) {
    let request = Address(ctx.arg(0));
    let partial = ctx.arg::<u32>(2) < request.read(offset!(request_bytes_left));
    if !partial && let Some((account, nanos)) = spans::close(SpanKey::request(request.0)) {
        let bucket = LATENCY_BOUNDS_NS.iter().filter(|&&bound| nanos > bound).count();
        spans::charge(
            Account { measure: Measure::LATENCY, owner: bucket as u64, ..account },
            nanos,
        );
    }
}

#[inline(always)]
pub fn is_in_flight(span: &Span) -> bool {
    let request = Address(span.subject);
    // Addresses are reused, and a merge can only make the start earlier.
    request.read::<u32>(offset!(request_ref)) != 0 && start_ns(request) <= span.since_ns
}

/// The start that diskstats uses, or 0 for a request that it does not count. From 6.13 the field
/// of such a request still holds the start of an earlier one at the same address.
#[inline(always)]
fn start_ns(request: Address) -> u64 {
    let has_stats = offset!(request_has_stats_bit);
    match has_stats == ABSENT || request.bit(has_stats) {
        true => request.read(offset!(request_start_ns)),
        false => 0,
    }
}

#[inline(always)]
fn begin(request: Address) {
    let key = SpanKey::request(request.0);
    let since_ns = match start_ns(request) {
        0 => kernel::now_ns(),
        started_ns => started_ns,
    };
    if spans::get(key).is_some_and(|span| span.since_ns == since_ns) {
        return;
    }
    let disk = match offset!(request_disk) {
        ABSENT => request.follow(offset!(request_queue)).follow(offset!(queue_disk)),
        field => request.follow(field),
    };
    // Commands to a controller, such as NVMe's admin queue, can last for ever.
    if disk.0 == 0 {
        return;
    }
    // The running task is often a worker. A flush has no bio, and so no owner.
    let owner = request
        .follow(offset!(request_bio))
        .follow(offset!(bio_blkg))
        .follow(offset!(blkg_blkcg))
        .follow(offset!(blkcg_cgroup))
        .cgroup_id();
    let detail = disk_number(disk.read(offset!(disk_major)), disk.read(offset!(disk_minor)));
    let account = Account { measure: Measure::REQUEST, owner, detail };
    spans::open(key, Span { account, since_ns, subject: request.0 });
}
