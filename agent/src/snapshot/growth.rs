//! How fast each cgroup grows, for people. The forecast makes its own measurements.

use rustc_hash::FxHashSet;

use crate::{
    history::{CgroupHistory, Window},
    sample::{
        CgroupId,
        units::{ByteRate, Bytes},
    },
};

/// A smaller rise is noise.
pub const LEAST_GROWTH: Bytes = Bytes::mib(4);

/// Hardly any cgroup grows, so one that did not is looked at once in this many samples.
const TURNS: u64 = 4;

#[derive(Default)]
pub struct Growers {
    before: FxHashSet<CgroupId>,
    now: FxHashSet<CgroupId>,
    turn: u64,
}

impl Growers {
    /// Call once for each sample.
    pub fn advance(&mut self) {
        self.before = std::mem::take(&mut self.now);
        self.turn = (self.turn + 1) % TURNS;
    }

    /// Over the shortest of 16 s, 2 min, 17 min and 2 h in which it shows.
    pub fn rate(&mut self, part: &CgroupHistory) -> ByteRate {
        let id = part.cgroup.info.id;
        let is_due = id.0 % TURNS == self.turn || self.before.contains(&id);
        let Some(held) = part.held.as_ref().filter(|held| is_due && held.latest() >= LEAST_GROWTH)
        else {
            return ByteRate(0.0);
        };
        let mut rises = Window::all().skip(2).step_by(3).take(4).map(|window| held.rise(window));
        let rise = rises.find(|rise| rise.is_going && rise.grown >= LEAST_GROWTH);
        self.now.extend(rise.map(|_| id));
        ByteRate(rise.map_or(0.0, |rise| rise.per_second))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{history::Series, sample::units::Uptime};

    /// The rate in MiB a second at each of the last ten of `seconds`.
    fn rates(seconds: u64, mib: impl Fn(f64) -> f64) -> Vec<f64> {
        let (mut growers, mut part) = (Growers::default(), CgroupHistory::default());
        let rates = (0..seconds).map(|second| {
            let (at, level) = (Uptime::from_secs(second), Bytes::mib(1) * mib(second as f64));
            part.held.get_or_insert_with(|| Series::flat(at, level)).record(at, level);
            growers.advance();
            growers.rate(&part).0 / Bytes::mib(1).0 as f64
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
