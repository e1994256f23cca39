//! What is remembered of the memory that is set aside on purpose, and is no workload's.

use strum::{EnumCount, VariantArray};

use super::series::Series;
use crate::sample::{
    Memory,
    units::{Bytes, Uptime},
};

/// Its position is its place in checkpoints, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Purpose {
    HugePages,
    /// A balloon, or memory that was unplugged.
    Hypervisor,
    Driver,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SetAsideHistory {
    /// By purpose.
    pub amounts: [Option<Series>; Purpose::COUNT],
    /// The most memory that the node has had. A balloon can lower the total, and on most kernels
    /// nothing else shows it.
    pub largest_total: Bytes,
}

impl SetAsideHistory {
    /// Returns how much is set aside in all.
    pub(super) fn record(&mut self, at: Uptime, memory: &Memory) -> Bytes {
        self.largest_total = self.largest_total.max(memory.total);
        let amounts = Purpose::VARIANTS.iter().map(|purpose| match purpose {
            Purpose::HugePages => memory.set_aside.huge_pages,
            Purpose::Hypervisor => memory.set_aside.balloon + (self.largest_total - memory.total),
            Purpose::Driver => memory.set_aside.driver,
        });
        let recorded = self.amounts.iter_mut().zip(amounts).map(|(series, amount)| {
            Series::record_or_start(series, at, amount);
            amount
        });
        recorded.sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Purpose, &Series)> {
        let all = Purpose::VARIANTS.iter().zip(&self.amounts);
        all.filter_map(|(&purpose, series)| Some((purpose, series.as_ref()?)))
    }
}
