//! How fast each cgroup grows, for people. The forecast makes its own measurements.

use rustc_hash::FxHashSet;

use crate::{
    history::{CgroupHistory, Window},
    sample::{
        CgroupId,
        units::{Amount, ByteRate, Bytes},
    },
};

/// Hardly any cgroup grows, so one that did not is looked at once in this many samples.
const TURNS: u64 = 4;

#[derive(Default)]
pub struct GrowthRates {
    /// The cgroups that grew as of the last sample, and as of this one.
    before: FxHashSet<CgroupId>,
    now: FxHashSet<CgroupId>,
    turn: u64,
}

impl GrowthRates {
    /// Call once for each sample.
    pub fn advance(&mut self) {
        self.before = std::mem::take(&mut self.now);
        self.turn = (self.turn + 1) % TURNS;
    }

    /// Over the shortest of 16 s, 2 min, 17 min and 2 h in which it shows.
    pub fn rate(&mut self, cgroup: &CgroupHistory) -> ByteRate {
        let id = cgroup.last.info.id;
        let is_due = id.0 % TURNS == self.turn || self.before.contains(&id);
        let Some(held) =
            cgroup.held.as_ref().filter(|held| is_due && held.latest() >= Bytes::NOISE)
        else {
            return ByteRate::new(0.0);
        };
        let mut rises = Window::all().skip(2).step_by(3).take(4).map(|it| (it, held.rise(it)));
        let rise = rises.find(|(window, rise)| {
            rise.is_going && rise.grown >= Bytes::NOISE && !held.has_stopped(*window, rise)
        });
        self.now.extend(rise.map(|_| id));
        ByteRate::new(rise.map_or(0.0, |(_, rise)| rise.rate.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{history::Series, sample::units::Uptime};

    /// The rate in MiB a second at each of the last ten of `seconds`.
    fn rates(seconds: u64, mib: impl Fn(f64) -> f64) -> Vec<f64> {
        let (mut growers, mut cgroup) = (GrowthRates::default(), CgroupHistory::default());
        let rates = (0..seconds).map(|second| {
            let (at, level) = (Uptime::from_secs(second), Bytes::mib(1) * mib(second as f64));
            cgroup.held.get_or_insert_with(|| Series::flat(at, level)).record(at, level);
            growers.advance();
            growers.rate(&cgroup).0 / Bytes::mib(1).0 as f64
        });
        rates.skip(seconds as usize - 10).collect()
    }

    #[test]
    fn a_fast_and_a_slow_leak_show_in_every_sample_and_a_step_does_not() {
        for (seconds, rate) in [(40, 5.0), (9000, 0.005)] {
            let found = rates(seconds, |time| 100.0 + rate * time);
            assert!(found.iter().all(|found| (found / rate - 1.0).abs() < 0.15), "{found:?}");
        }
        assert_eq!(rates(40, |time| if time < 25.0 { 100.0 } else { 900.0 }), [0.0; 10]);
    }
}
