//! A cgroup's running totals.

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use strum::{EnumCount, VariantArray};

/// Times count microseconds, summed over threads or requests.
///
/// A counter's position is its tag in recordings, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Counter {
    /// Time in direct reclaim because the node, or a limit that pods share, is short.
    ReclaimNode,
    /// Time in direct reclaim at the workload's own limit.
    ReclaimLimit,
    WaitMemory,
    WaitIo,
    WaitOther,
    /// D state as sampled from procfs, which does not tell the cause.
    WaitUnknown,
    BlockTime,
    BlockRequests,
    OomKills,
    RefaultedBytes,
    MajorFaults,
    /// PSI `some`.
    PressureMemory,
    PressureIo,
    /// Reads and writes on whole disks by the kernel's own count, which needs no probes.
    DiskOperations,
    CpuTime,
    /// For a daemon's cgroup, how long its most delayed thread waited for a CPU.
    RunDelay,
}

impl Counter {
    pub const COUNT: usize = <Self as EnumCount>::COUNT;

    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.as_array().unwrap();

    /// D state by its causes, which do not overlap.
    pub const WAITS: [Self; 4] =
        [Self::WaitMemory, Self::WaitIo, Self::WaitOther, Self::WaitUnknown];

    /// What to divide the counter by to get seconds, bytes or events.
    pub const fn steps_per_unit(self) -> f64 {
        match self {
            Self::DiskOperations
            | Self::BlockRequests
            | Self::OomKills
            | Self::RefaultedBytes
            | Self::MajorFaults => 1.0,
            _ => 1e6,
        }
    }

    /// Whether it moves only when the cgroup's detail is read.
    pub const fn is_read_seldom(self) -> bool {
        matches!(
            self,
            Self::RefaultedBytes
                | Self::MajorFaults
                | Self::PressureMemory
                | Self::PressureIo
                | Self::DiskOperations
                | Self::CpuTime
        )
    }
}

/// A value for each counter that can be measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    known: u32,
    values: [u64; Counter::COUNT],
}

impl Counters {
    pub fn get(&self, counter: Counter) -> Option<u64> {
        (self.known >> counter as usize & 1 == 1).then_some(self.values[counter as usize])
    }

    /// Adds to a counter, and so makes it known.
    pub fn add(&mut self, counter: Counter, amount: u64) {
        self.known |= 1 << counter as usize;
        self.values[counter as usize] = self.values[counter as usize].saturating_add(amount);
    }

    pub fn add_all(&mut self, other: &Self) {
        self.known |= other.known;
        for (value, amount) in self.values.iter_mut().zip(other.values) {
            *value = value.saturating_add(amount);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> {
        Counter::ALL.into_iter().filter_map(|counter| Some((counter, self.get(counter)?)))
    }

    /// What each counter gained since `earlier`. One that fell gained nothing.
    pub fn since(&self, earlier: &Self) -> Self {
        let values = std::array::from_fn(|i| self.values[i].saturating_sub(earlier.values[i]));
        Self { known: self.known, values }
    }

    pub fn is_zero(&self) -> bool {
        self.values.iter().all(|&value| value == 0)
    }
}

impl<C> Encode<C> for Counters {
    fn encode<W: encode::Write>(
        &self,
        out: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        out.map(self.known.count_ones().into())?;
        self.iter().try_for_each(|(counter, value)| out.u8(counter as u8)?.u64(value)?.ok())
    }
}

impl<C> Decode<'_, C> for Counters {
    fn decode(input: &mut Decoder, _: &mut C) -> Result<Self, decode::Error> {
        let mut counters = Self::default();
        for entry in input.map_iter::<usize, u64>()? {
            let (tag, value) = entry?;
            if let Some(&counter) = Counter::ALL.get(tag) {
                counters.add(counter, value);
            }
        }
        Ok(counters)
    }
}
