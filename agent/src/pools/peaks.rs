//! The ordinary peaks of a pool: how far its use rises, and falls again, when nothing is wrong.
//!
//! A peak is measured against the level on both sides of it. So a workload that has left, or has
//! come to stay, leaves no peak behind. The figures here are guesses, checked on ten days of
//! production services and a day of batch jobs.

use std::{ops::Range, time::Duration};

use crate::{
    history::{STEPS, Series, Tier},
    sample::units::Amount,
};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A peak is sudden if it comes and goes within so many steps of some tier, and those steps are no
/// longer than about an hour. Unless it is known to keep to a time of day, it can come at any time.
const SUDDEN_STEPS: usize = 2;
const LONGEST_SUDDEN_STEP: Duration = Duration::from_secs(4096);

/// A peak counts in full for as long as this, and then for less and less.
const FRESH: Duration = Duration::from_secs(30 * 3600);
const FORGOTTEN: Duration = Duration::from_secs(8 * 24 * 3600);

/// A peak that took more than this share of the pool's room is ordinary only once it has recurred.
/// The first may have been a leak that somebody ended.
const ONE_OFF: f64 = 0.4;

/// Two peaks are alike if the smaller is this share of the larger.
const ALIKE: f64 = 0.5;

/// How far a pool's use may rise from where it is now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peaks<A> {
    /// If it does in the next hour what it did a day ago.
    pub as_yesterday: A,
    /// At any peak of the next hour or so.
    pub soon: A,
    /// Within a day. It is never less than `soon`.
    pub daily: A,
}

/// One rise and fall, in base units.
#[derive(Clone, Copy)]
pub struct Peak {
    /// How many steps ago.
    pub ago: usize,
    pub level: f64,
    pub height: f64,
}

/// The steps of one tier, the newest first.
pub struct Profile {
    pub tier: Tier,
    pub levels: [f64; STEPS],
}

impl<A: Amount> Peaks<A> {
    /// `leaks` are the parts of `used` that grow, and `room` is the headroom before they did.
    /// Samples come every `interval`.
    pub fn of(used: &Series<A>, leaks: &[&Series<A>], room: A, interval: Duration) -> Self {
        let now = used.latest().as_f64() - leaks.iter().map(|it| it.latest().as_f64()).sum::<f64>();
        let profiles: Vec<_> = Profile::all(used, leaks, interval).collect();
        let is_sudden = |profile: &&Profile| profile.tier.step() <= LONGEST_SUDDEN_STEP;
        let hourly = profiles.iter().rfind(is_sudden);
        let not_due = hourly.map(Profile::daily_peak_that_is_not_due).unwrap_or_default();

        let rise = |profile: &Profile, width: usize, left_out: &[Range<Duration>]| {
            let step = profile.tier.step();
            let mut peaks = profile.peaks(width);
            let overlaps = |ago: u32, ages: &Range<_>| ages.contains(&(step * ago));
            peaks.retain(|it| !left_out.iter().any(|ages| overlaps(it.ago as u32, ages)));
            let is_one_off = peaks.first().is_some_and(|it| it.height > room.as_f64() * ONE_OFF);
            let aged = peaks
                .iter()
                .skip(is_one_off.into())
                .map(|it| it.height * weight(step * it.ago as u32));
            aged.reduce(f64::max).map_or(0.0, |height| profile.base(width) + height - now)
        };
        let sudden = profiles.iter().filter(is_sudden).map(|it| rise(it, SUDDEN_STEPS, &not_due));
        let half_day = |it: &Profile| (DAY / 2).div_duration_f64(it.tier.step()).ceil() as usize;
        let daily = profiles.iter().map(|it| rise(it, half_day(it).min(STEPS / 4), &[]));
        let daily = daily.fold(0.0, f64::max);
        // Yesterday's rise counts only as part of a peak, and not if a workload came to stay. The
        // steps fall differently on each day, so the two agree only roughly.
        let as_yesterday =
            hourly.map_or(0.0, Profile::rise_at_this_time_yesterday).min(daily / ALIKE);
        let soon = sudden.fold(as_yesterday, f64::max);
        let [as_yesterday, soon, daily] =
            [as_yesterday, soon, daily.max(soon)].map(|it| A::new(it as u64));
        Self { as_yesterday, soon, daily }
    }
}

impl Profile {
    /// Of each tier whose steps are not much shorter than `interval`, the finest first.
    pub fn all<A: Amount>(
        used: &Series<A>,
        leaks: &[&Series<A>],
        interval: Duration,
    ) -> impl Iterator<Item = Self> {
        Tier::all().filter(move |tier| tier.step() * 2 > interval).map(move |tier| {
            let mut levels = used.steps(tier).map(Amount::as_f64);
            for leak in leaks {
                // Only what a leak has kept ever since is taken out. Its own peaks are ordinary.
                let mut kept = f64::INFINITY;
                for (level, own) in levels.iter_mut().zip(leak.steps(tier)) {
                    kept = kept.min(own.as_f64());
                    *level -= kept;
                }
            }
            Self { tier, levels }
        })
    }

    /// Those that rose and fell within `width` steps on either side, the highest first.
    pub fn peaks(&self, width: usize) -> Vec<Peak> {
        let peak = |ago: usize| {
            let (level, newer, older) = (
                self.levels[ago],
                &self.levels[ago.saturating_sub(width)..ago],
                &self.levels[ago + 1..STEPS.min(ago + 1 + width)],
            );
            let is_top = level > self.levels[ago - 1] && level >= self.levels[ago + 1];
            is_top.then(|| Peak { ago, level, height: level - lowest(newer).max(lowest(older)) })
        };
        let mut tops: Vec<_> = (1..STEPS - 1).filter_map(peak).collect();
        tops.sort_by(|a, b| b.height.total_cmp(&a.height));
        // Two tops are one peak unless the level falls by half between them.
        let mut peaks: Vec<Peak> = Vec::new();
        for top in tops {
            let is_apart = |other: &Peak| {
                let between = &self.levels[top.ago.min(other.ago)..top.ago.max(other.ago)];
                lowest(between) <= top.level - top.height * ALIKE
            };
            if top.height > 0.0 && peaks.iter().all(is_apart) {
                peaks.push(top);
            }
        }
        peaks
    }

    /// The level from which a peak of that width would rise now.
    fn base(&self, width: usize) -> f64 {
        lowest(&self.levels[..=width])
    }

    fn steps_in_a_day(&self) -> usize {
        DAY.div_duration_f64(self.tier.step()).round() as usize
    }

    /// If the two highest sudden peaks came a day apart, and the next is hours away: their ages.
    fn daily_peak_that_is_not_due(&self) -> Vec<Range<Duration>> {
        let [first, second, ..] = self.peaks(SUDDEN_STEPS)[..] else { return Vec::new() };
        let day = self.steps_in_a_day();
        let is_daily = second.height >= first.height * ALIKE
            && first.ago.abs_diff(second.ago).abs_diff(day) <= 1;
        let is_due = first.ago.min(second.ago) + SUDDEN_STEPS >= day;
        let age = |steps: usize| self.tier.step() * steps as u32;
        let ages = |it: Peak| age(it.ago.saturating_sub(SUDDEN_STEPS))..age(it.ago + SUDDEN_STEPS);
        if is_daily && !is_due { vec![ages(first), ages(second)] } else { Vec::new() }
    }

    /// How far the level rose in this step a day ago, and did not fall again at once.
    fn rise_at_this_time_yesterday(&self) -> f64 {
        let then = self.steps_in_a_day();
        let [next, now, before] = [then - 1, then, then + 1].map(|ago| self.levels[ago]);
        next.min(now) - before
    }
}

fn lowest(levels: &[f64]) -> f64 {
    levels.iter().copied().fold(f64::INFINITY, f64::min)
}

fn weight(age: Duration) -> f64 {
    FORGOTTEN.saturating_sub(age).div_duration_f64(FORGOTTEN - FRESH).min(1.0)
}
