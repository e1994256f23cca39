//! What the free swap is worth as headroom.

use super::pool::Overflow;
use crate::{
    history::{History, Horizon},
    sample::{
        SwapDevice,
        units::{Amount, ByteRate, Bytes},
    },
};

/// What one request moves to or from swap. Pages go out in larger batches at best, but those that
/// are still in use come back one at a time. Checked on the lab's `slow-swap`.
const PER_REQUEST: Bytes = Bytes::kib(4);

pub fn overflow(history: &History) -> Overflow<Bytes> {
    let taken = [Horizon::Now, Horizon::Lasting].map(|it| history.swapping_out.over(it));
    Overflow {
        amount: worth(history),
        most_speed: speed(history),
        is_quick: history.swaps.iter().any(|area| area.stays_in_ram > 0.0),
        taken: ByteRate::new(taken[0].max(taken[1])),
    }
}

/// The RAM that filling the free swap would give back. With a swappiness of 0 the kernel evicts
/// all code before it swaps, so that is none.
fn worth(history: &History) -> Bytes {
    let Some(memory) = history.memory else { return Bytes::ZERO };
    let is_used = memory.swappiness != Some(0)
        || history.cgroups.iter().any(|cgroup| cgroup.last.swappiness > Some(0));
    if is_used { memory.swap_free } else { Bytes::ZERO }
}

/// How fast the swap can take memory. `None` unless each area is on a disk that has shown itself
/// to be slow. Compressed swap is bound by the CPU, not by a disk.
fn speed(history: &History) -> Option<ByteRate> {
    let of_area = |area: &SwapDevice| {
        let is_under = |name: &String| area.disks.contains(name) || area.disks.is_empty();
        let disks = history.disks.iter().filter(|disk| is_under(&disk.last.name));
        let speeds = disks.map(|disk| disk.most_requests()).collect::<Option<Vec<_>>>()?;
        speeds.into_iter().reduce(f64::max).filter(|_| area.stays_in_ram == 0.0)
    };
    let speeds = history.swaps.iter().map(of_area).collect::<Option<Vec<_>>>()?;
    speeds
        .into_iter()
        .reduce(f64::max)
        .map(|requests| ByteRate::new(requests * PER_REQUEST.as_f64()))
}

/// How much more a cgroup may put into swap, if less than there is. The kubelet allows a pod none
/// by default, and little otherwise.
pub fn allowance(history: &History, index: usize) -> Option<Bytes> {
    let own = history.cgroups[index].last.swappiness;
    if own.or(history.memory?.swappiness) == Some(0) {
        return Some(Bytes::ZERO);
    }
    let rooms = history
        .ancestors(index)
        .map(|(_, it)| Some(it.last.swap_limit? - it.subtree.memory.swapped));
    rooms.flatten().min()
}

/// What a cgroup can push out to swap once it is at its memory limit, and so go on growing.
pub struct BeyondLimit {
    /// zram keeps this much in RAM that no limit covers. zswap's share is charged to the cgroup.
    pub in_ram: Bytes,
    /// The rest, which uses up the swap's worth.
    pub swapped: Bytes,
}

pub fn beyond_limit(history: &History, index: usize) -> BeyondLimit {
    let nominal: Bytes = history.swaps.iter().map(|area| area.free).sum();
    let free = nominal.max(history.memory.map_or(Bytes::ZERO, |memory| memory.swap_free));
    let zram = history.swaps.iter().filter(|area| area.disks.is_empty());
    let stays: Bytes = zram.map(|area| area.free * area.stays_in_ram.into()).sum();
    let amount = allowance(history, index).map_or(free, |allowed| allowed.min(free));
    let in_ram = amount * stays.share_of(free);
    BeyondLimit { in_ram, swapped: amount - in_ram }
}
