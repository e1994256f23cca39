//! The maps: open spans, totals per account, and a count of dropped updates.

use aya_ebpf::{
    bindings::{BPF_ANY, BPF_NOEXIST},
    macros::map,
    maps::{Array, HashMap},
};
use foreshock_ebpf::{Account, MAP_ENTRIES, Span, SpanKey};

use crate::kernel;

#[map]
static OPEN: HashMap<SpanKey, Span> = HashMap::with_max_entries(MAP_ENTRIES, 0);

/// The values have the layout of `Total`.
#[map]
static TOTALS: HashMap<Account, [u64; 2]> = HashMap::with_max_entries(MAP_ENTRIES, 0);

#[map]
static DROPPED: Array<u64> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn open(key: SpanKey, span: Span) {
    if OPEN.insert(&key, &span, BPF_ANY.into()).is_err() {
        kernel::increment(&DROPPED);
    }
}

#[inline(always)]
pub fn get(key: SpanKey) -> Option<Span> {
    kernel::lookup(&OPEN, &key)
}

#[inline(always)]
pub fn discard(key: SpanKey) {
    let _ = OPEN.remove(&key);
}

/// Ends a span, and returns its account and length.
///
/// The span leaves `OPEN` before it enters `TOTALS`. The agent reads the maps in
/// the opposite order, so it never sees one span twice.
#[inline(always)]
pub fn close(key: SpanKey) -> Option<(Account, u64)> {
    let span = get(key)?;
    discard(key);
    let nanos = kernel::now_ns().saturating_sub(span.since_ns);
    charge(span.account, nanos);
    Some((span.account, nanos))
}

#[inline(always)]
pub fn charge(account: Account, nanos: u64) {
    let amounts = [nanos, 1];
    // The insert fails if another CPU created the account first.
    let charged = kernel::add_to(&TOTALS, &account, amounts)
        || TOTALS.insert(&account, &amounts, BPF_NOEXIST.into()).is_ok()
        || kernel::add_to(&TOTALS, &account, amounts);
    if !charged {
        kernel::increment(&DROPPED);
    }
}
