//! Reads what the probes have added up in the kernel.

mod layout;
mod load;
#[expect(unsafe_code, reason = "exchanges plain bytes with the kernel")]
mod maps;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result};
use aya::{
    Ebpf, RawTracePointRunOptions, TestRun,
    maps::{Array, MapData},
    programs::RawTracePoint,
};
use foreshock_ebpf::{Account, KERNEL_THREAD, MAP_ENTRIES, Measure, Span, SpanKey, Stack, Total};
use maps::{Plain, Table};
use rustc_hash::FxHashMap;

use super::long_wait::{LONG_WAIT, LongWait};
use crate::{runtime::clock::monotonic, sample::CgroupId};

/// An account that has not moved for this many reads leaves the kernel's map. The
/// second applies when cgroups come and go so fast that the map is half full. Both are guesses.
const IDLE_READS: u32 = 60;
const IDLE_READS_WHEN_HALF_FULL: u32 = 2;

/// The kernel can skip the probe that ends a wait or a request. So one that has been open for this
/// long is checked against its task or request. A guess.
const VERIFY_AFTER: Duration = Duration::from_millis(500);

/// Tasks can wait by the thousand, so each old wait is checked only once in this many reads.
/// A guess.
const VERIFY_EVERY: u64 = 16;

/// A pass of reclaim that has been open for this long has missed its end, and is dropped. A guess.
const LONGEST_RECLAIM: Duration = Duration::from_secs(600);

pub struct Probes {
    /// The kernel's symbols, opened while the agent may still see their addresses.
    pub symbols: Option<File>,
    ebpf: Ebpf,
    open: Table<SpanKey, Span>,
    totals: Table<Account, Total>,
    dropped: Array<MapData, u64>,
    stacks: Array<MapData, Plain<Stack>>,
    accounts: FxHashMap<Account, Progress>,
    reads: u64,
}

#[derive(Default)]
struct Progress {
    /// Closed and open time at this read.
    seen: Total,
    /// What has been passed on. A wait that ends between the reads of the two maps
    /// is in neither, so `seen` can fall below this for one read.
    reported: Total,
    idle_reads: u32,
}

#[derive(Default)]
pub struct Reading {
    /// What each account gained since the last read, open waits included.
    pub gains: Vec<(Account, Total)>,
    /// The age of the oldest request in flight, for each account that has one.
    pub oldest_requests: FxHashMap<Account, Duration>,
    /// Those of user threads.
    pub long_waits: Vec<LongWait>,
    pub dropped_updates: u64,
}

impl Probes {
    pub fn attach(memory_v1: bool) -> Result<Self> {
        let mut ebpf = load::attach(memory_v1)?;
        Ok(Self {
            symbols: File::open("/proc/kallsyms").ok(),
            open: Table::take(&mut ebpf, "OPEN")?,
            totals: Table::take(&mut ebpf, "TOTALS")?,
            dropped: ebpf.take_map("DROPPED").context("no map DROPPED")?.try_into()?,
            stacks: ebpf.take_map("STACKS").context("no map STACKS")?.try_into()?,
            ebpf,
            accounts: FxHashMap::default(),
            reads: 0,
        })
    }

    /// Opens a wait for a thread that blocked before the probes were attached.
    /// Nobody saw why it did.
    pub fn open_wait(
        &mut self,
        tid: u32,
        cgroup: CgroupId,
        is_kernel: bool,
        still_waits: impl FnOnce() -> bool,
    ) {
        let detail = if is_kernel { KERNEL_THREAD } else { 0 };
        let account = Account { measure: Measure::WAIT_OTHER, owner: cgroup.0, detail };
        let span = Span { account, since_ns: monotonic().as_nanos() as u64, subject: 0 };
        // From the insert on, its wakeup ends the span. It may have come before.
        if self.open.insert_new(SpanKey::wait(tid), span) && !still_waits() {
            self.open.remove(SpanKey::wait(tid));
        }
    }

    pub fn dropped_updates(&self) -> Result<u64> {
        Ok(self.dropped.get(&0, 0)?)
    }

    pub fn read(&mut self) -> Result<Reading> {
        self.reads += 1;
        let mut reading =
            Reading { dropped_updates: self.dropped_updates()?, ..Reading::default() };
        self.accounts.values_mut().for_each(|progress| progress.seen = Total::default());
        self.totals
            .for_each(|account, total| self.accounts.entry(account).or_default().seen = total)?;

        let now = monotonic();
        let mut spans = Vec::new();
        self.open.for_each(|key, span| spans.push((key, span)))?;
        for (key, span) in spans {
            let age = now.saturating_sub(Duration::from_nanos(span.since_ns));
            let account = span.account;
            if account.measure.is_wait() {
                let its_turn = (key.0 + self.reads).is_multiple_of(VERIFY_EVERY);
                if age < VERIFY_AFTER || !its_turn || self.lasts(key)? {
                    let progress = self.accounts.entry(account).or_default();
                    if age >= LONG_WAIT && account.detail != KERNEL_THREAD {
                        reading.long_waits.push(LongWait {
                            tid: key.0 as u32,
                            cgroup: CgroupId(account.owner),
                            age,
                        });
                    }
                    progress.seen.nanos += age.as_nanos() as u64;
                    progress.idle_reads = 0;
                }
            } else if account.measure == Measure::REQUEST {
                if age < VERIFY_AFTER || self.lasts(key)? {
                    let oldest = reading.oldest_requests.entry(account).or_default();
                    *oldest = age.max(*oldest);
                }
            } else if age > LONGEST_RECLAIM {
                self.open.remove(key);
            }
        }

        let is_half_full = self.accounts.len() > MAP_ENTRIES as usize / 2;
        let most_idle_reads = if is_half_full { IDLE_READS_WHEN_HALF_FULL } else { IDLE_READS };
        self.accounts.retain(|&account, progress| {
            let gain = progress.advance();
            if gain != Total::default() {
                reading.gains.push((account, gain));
                progress.idle_reads = 0;
            }
            progress.idle_reads += 1;
            let keep = progress.idle_reads <= most_idle_reads;
            if !keep {
                self.totals.remove(account);
            }
            keep
        });
        self.accounts.shrink_to(4 * self.accounts.len());
        Ok(reading)
    }

    /// Where a thread that is waiting went to sleep, if the probes kept that.
    pub fn stack(&self, tid: u32) -> Option<Stack> {
        let Plain(stack) = self.stacks.get(&Stack::slot(tid), 0).ok()?;
        (self.open.get(SpanKey::wait(tid))?.since_ns == stack.since_ns).then_some(stack)
    }

    /// Asks the kernel whether a span still lasts. It drops one that does not.
    fn lasts(&self, key: SpanKey) -> Result<bool> {
        let verify: &RawTracePoint =
            self.ebpf.program(load::VERIFY).context("no verifier")?.try_into()?;
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = key.0;
        verify.test_run(options)?;
        Ok(self.open.get(key).is_some())
    }
}

impl Progress {
    fn advance(&mut self) -> Total {
        let gain = Total {
            nanos: self.seen.nanos.saturating_sub(self.reported.nanos),
            count: self.seen.count.saturating_sub(self.reported.count),
        };
        self.reported.nanos += gain.nanos;
        self.reported.count += gain.count;
        gain
    }
}
