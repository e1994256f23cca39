//! Who is using up a pool's headroom over one window, and when it will be gone.

use std::{collections::BTreeMap, time::Duration};

use super::Pool;
use crate::{
    detectors::trend::NEARLY_GONE,
    history::{History, Rise, Window},
    sample::units::{ByteRate, Bytes},
};

/// A window in which the pool as a whole lost less of its headroom is passed over.
const LEAST_USED: f64 = 0.07;

/// A smaller rise is noise, however little headroom there is.
const LEAST_GROWTH: Bytes = Bytes::mib(4);

/// When the headroom is gone, refaults begin. They become a stall once this share of the
/// hot cache is missing too, or about what a disk reads back in a second.
const GIVE: f64 = 0.125;
const MOST_GIVE: Bytes = Bytes::mib(64);

/// How much gives is a guess, so it must not hold a slow leak's page back for long.
const LONGEST_GIVE: Duration = Duration::from_secs(240);

pub struct Grower {
    pub part: usize,
    /// Its growth, less the part that its limit will make harmless.
    pub threat: Bytes,
    pub grown: Bytes,
    pub rate: ByteRate,
    /// It is past its start-up, and above anything that it has safely held before.
    pub is_credible: bool,
    /// The part whose limit it will meet first, and the room under that limit.
    limit: Option<(usize, Bytes)>,
}

pub struct Forecast {
    pub pool: Pool,
    pub window: Window,
    /// How far the pool as a whole has risen in the window.
    pub net: Bytes,
    pub growers: Vec<Grower>,
    /// Growth of the pool that is no single part's trend, as when pods keep arriving.
    pub unexplained: Bytes,
    pub rate: ByteRate,
    /// The pool's headroom while the growers are at their peak.
    pub headroom: Bytes,
    /// `None` if limits will stop the growth in time.
    pub time_to_stall: Option<Duration>,
}

impl Forecast {
    pub fn new(history: &History, pool: Pool, window: Window) -> Option<Self> {
        let pool_held = history.cgroups[pool.top].subtree_held.as_ref()?;
        let net = pool_held.above_trough(window);
        if net < LEAST_GROWTH || net.share_of(net + pool.spare) < LEAST_USED {
            return None;
        }
        let pool = pool.with_swap(usable_swap(history, pool, window, net));

        let (mut growers, mut headroom, mut explained_rate) = (Vec::new(), pool.headroom, 0.0);
        for (index, part) in history.subtree(pool.top) {
            let Some(held) = &part.held else { continue };
            let rise = held.rise(window);
            if rise.is_going || part.established {
                explained_rate += rise.per_second;
            }
            if rise.is_going {
                let grown = steady_growth(&rise, window);
                let earlier = held.earlier_peak(window);
                let fitted = pool.headroom + held.latest() - earlier
                    >= (grown + pool.headroom) * NEARLY_GONE;
                let is_familiar = fitted && rise.peak <= earlier + grown * 0.15;
                let below_peak = rise.peak - held.latest();
                headroom = headroom - below_peak;
                growers.push(Grower {
                    part: index,
                    threat: grown,
                    grown,
                    rate: ByteRate(rise.per_second),
                    is_credible: part.established && !is_familiar,
                    limit: tightest_limit(history, index, pool)
                        .map(|(at, room)| (at, room - below_peak)),
                });
            }
        }

        // One workload's growth is harmless as far as others shrink.
        let gross: Bytes = growers.iter().map(|grower| grower.grown).sum();
        let real = (net * 1.25).share_of(gross).min(1.0);
        for grower in &mut growers {
            (grower.threat, grower.rate) = (grower.grown * real, ByteRate(grower.rate.0 * real));
        }

        let pool_rise = pool_held.rise(window);
        let (unexplained, unexplained_rate) = match pool_rise.is_going
            && explained_rate < pool_rise.per_second / 2.0
        {
            true => {
                (steady_growth(&pool_rise, window) - gross, pool_rise.per_second - explained_rate)
            }
            false => (Bytes::ZERO, 0.0),
        };
        let rate =
            ByteRate(unexplained_rate + growers.iter().map(|grower| grower.rate.0).sum::<f64>());
        if rate.0 <= 0.0 {
            return None;
        }
        let give = (history.cgroups[pool.top].subtree.hot * GIVE).min(MOST_GIVE);
        let giving = (give.0 as f64 / rate.0).min(LONGEST_GIVE.as_secs_f64());
        let time_to_stall = project(&mut growers, rate, headroom)
            .map(|until_gone| until_gone.saturating_add(Duration::from_secs_f64(giving)));
        Some(Self { pool, window, net, growers, unexplained, rate, headroom, time_to_stall })
    }

    pub fn grown(&self) -> Bytes {
        self.unexplained + self.growers.iter().map(|grower| grower.grown).sum()
    }

    pub fn threat(&self) -> Bytes {
        self.unexplained + self.growers.iter().map(|grower| grower.threat).sum()
    }

    pub fn credible_threat(&self) -> Bytes {
        self.growers.iter().filter(|grower| grower.is_credible).map(|grower| grower.threat).sum()
    }

    /// The share of the headroom that `growth` has used up.
    pub fn used_by(&self, growth: Bytes) -> f64 {
        growth.share_of(growth + self.headroom)
    }
}

/// Growth that the present rate accounts for. An old step before a creep is not.
fn steady_growth(rise: &Rise, window: Window) -> Bytes {
    rise.grown.min(Bytes((rise.per_second * window.length().as_secs_f64() * 1.25) as u64))
}

/// The free swap, unless most of the growth is in cgroups that may use only so much.
/// The kubelet allows a pod none by default, and little otherwise.
fn usable_swap(history: &History, pool: Pool, window: Window, net: Bytes) -> Bytes {
    let free = pool.headroom - pool.spare;
    if free == Bytes::ZERO {
        return free;
    }
    let (mut grown, mut allowed) = (Bytes::ZERO, Bytes::ZERO);
    for (index, part) in history.subtree(pool.top) {
        let rooms = history
            .lineage(index)
            .filter_map(|(_, part)| Some(part.cgroup.swap_limit? - part.subtree.breakdown.swapped));
        if let Some((room, held)) = rooms.min().zip(part.held.as_ref()) {
            let growth = held.rise(window).grown;
            grown += growth;
            allowed += if growth >= LEAST_GROWTH { room } else { Bytes::ZERO };
        }
    }
    if grown < net * 0.5 { free } else { free.min(allowed) }
}

fn tightest_limit(history: &History, index: usize, pool: Pool) -> Option<(usize, Bytes)> {
    let within_pool = history.lineage(index).take_while(|&(at, _)| at != pool.top);
    // Growth at the cost of its own hot cache takes nothing more from the pool.
    let rooms = within_pool.filter_map(|(at, part)| {
        Some((at, part.cgroup.limit? - part.subtree.breakdown.pinned() - part.subtree.hot))
    });
    rooms.min_by_key(|&(_, room)| room)
}

/// Lets each grower go on until it meets its limit, and returns when the headroom
/// is gone. A grower that stops sooner is that much less of a threat.
fn project(growers: &mut [Grower], rate: ByteRate, headroom: Bytes) -> Option<Duration> {
    let mut limits = BTreeMap::<usize, (f64, f64)>::new();
    for grower in growers.iter() {
        if let Some((at, room)) = grower.limit {
            limits.entry(at).or_insert((room.0 as f64, 0.0)).1 += grower.rate.0;
        }
    }
    let mut stops: Vec<_> =
        limits.values().map(|&(room, rate)| (room / rate, room, rate)).collect();
    stops.sort_by(|a, b| a.0.total_cmp(&b.0));

    let (mut left, mut going) = (headroom.0 as f64, rate.0);
    for (stops_in, room, rate) in stops {
        if stops_in > left / going {
            break;
        }
        (left, going) = (left - room, going - rate);
    }
    let seconds = if going > rate.0 * 1e-6 { left.max(0.0) / going } else { f64::INFINITY };
    for grower in growers {
        if let Some((room, rate)) = grower.limit.map(|(at, _)| limits[&at])
            && room / rate <= seconds
        {
            grower.threat = grower.threat * if seconds > 0.0 { room / rate / seconds } else { 0.0 };
        }
    }
    Duration::try_from_secs_f64(seconds).ok()
}
