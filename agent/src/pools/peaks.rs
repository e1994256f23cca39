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

/// The top of a longer climb is this many times as high, or more, when measured from twice as far.
const CLIMB: f64 = 1.75;

/// Fine steps show only the end of an earlier leak, which can be as little as this share of it.
const PART_OF_A_LEAK: f64 = 0.125;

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
    /// At a peak that it has had more than once.
    pub recurring: A,
    /// How high the highest is in all, from the level on its sides.
    pub height: A,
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

/// The growth in a pool that is not part of its ordinary use.
#[derive(Default)]
pub struct Leaks<'a, A> {
    pub series: Vec<&'a Series<A>>,
    /// How far the same workloads have leaked before. Peaks up to that height may be theirs.
    pub earlier: A,
}

impl<A: Amount> Peaks<A> {
    /// `room` is the headroom before the leaks began. Samples come every `interval`.
    pub fn of(used: &Series<A>, leaks: &Leaks<A>, room: A, interval: Duration) -> Self {
        let leaked: A = leaks.series.iter().map(|leak| leak.latest()).sum();
        let now = used.latest().as_f64() - leaked.as_f64();
        let profiles: Vec<_> = Profile::all(used, &leaks.series, interval).collect();
        let is_sudden = |profile: &&Profile| profile.tier.step() <= LONGEST_SUDDEN_STEP;
        let hourly = profiles.iter().rfind(is_sudden);
        let not_due = hourly.map(Profile::daily_peak_that_is_not_due).unwrap_or_default();
        let earlier_leak = leaks.earlier.as_f64() * PART_OF_A_LEAK..leaks.earlier.as_f64() / ALIKE;

        // The heights of those that count, the highest first.
        let ordinary = |profile: &Profile, width: usize, left_out: &[Range<Duration>]| {
            let age = |peak: &Peak| profile.tier.step() * peak.ago as u32;
            let mut peaks = profile.peaks(width);
            peaks.retain(|it| {
                !earlier_leak.contains(&it.height)
                    && !left_out.iter().any(|ages| ages.contains(&age(it)))
            });
            let mut heights: Vec<_> = peaks.iter().map(|it| it.height * weight(age(it))).collect();
            if peaks.first().is_some_and(|it| it.height > room.as_f64() * ONE_OFF) {
                heights[0] = heights.get(1).copied().unwrap_or(0.0);
            }
            heights.sort_by(|a, b| b.total_cmp(a));
            heights
        };
        let [mut soon, mut daily, mut recurring, mut height] = [0.0; 4];
        for profile in &profiles {
            // A coarse step still holds what has left since it began. Its level can be above the
            // present one only by the peaks that the finer steps show.
            let finer_peaks = daily;
            let base = |steps| (profile.base(steps) - now).min(finer_peaks);
            let half_day = (DAY / 2).div_duration_f64(profile.tier.step()).ceil() as usize;
            for width in [SUDDEN_STEPS, half_day.min(STEPS / 4)] {
                // A broad peak rises from the lowest level of a whole cycle.
                let (heights, base) = (ordinary(profile, width, &[]), base(2 * width));
                height = heights.first().map_or(height, |it| it.max(height));
                daily = heights.first().map_or(daily, |it| (base + it).max(daily));
                recurring = heights.get(1).map_or(recurring, |it| (base + it).max(recurring));
            }
            if is_sudden(&profile) {
                let heights = ordinary(profile, SUDDEN_STEPS, &not_due);
                soon = heights.first().map_or(soon, |it| (base(SUDDEN_STEPS) + it).max(soon));
            }
        }
        // Yesterday's rise counts only as part of a peak, and not if a workload came to stay.
        let as_yesterday = hourly.zip(profiles.last()).map_or(0.0, |(hourly, week)| {
            let base = (hourly.base(SUDDEN_STEPS) - now).min(0.0);
            base + hourly.rise_at_this_time_yesterday(week).min(height)
        });
        let soon = soon.max(as_yesterday);
        let [as_yesterday, soon, daily, recurring, height] =
            [as_yesterday, soon, daily.max(soon), recurring, height].map(|it| A::new(it as u64));
        Self { as_yesterday, soon, daily, recurring, height }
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
            let height = is_top.then(|| level - lowest(newer).max(lowest(older)))?;
            // A long climb that ends in a drop is a leak that somebody ended.
            let earlier = self.levels.get(ago + 1..ago + 1 + 2 * width);
            let is_far_below = |levels: &[f64]| level - lowest(levels) > height * CLIMB;
            let is_climb = is_far_below(newer) && earlier.is_none_or(is_far_below);
            (!is_climb).then_some(Peak { ago, level, height })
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

    /// The level from which a peak would rise now: the lowest of so many steps back.
    fn base(&self, steps: usize) -> f64 {
        lowest(&self.levels[..=steps])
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

    /// How far the level rose from its base at this time a day ago. A rise that fell again at once counts only if
    /// `week`, a coarser profile, has its like two days ago, and not half a day to either side.
    fn rise_at_this_time_yesterday(&self, week: &Self) -> f64 {
        let then = self.steps_in_a_day();
        let [later, next, now] = [then - 2, then - 1, then].map(|ago| self.levels[ago]);
        let before = lowest(&self.levels[then..=then + SUDDEN_STEPS]);
        let steps = |days: f64| (DAY.div_duration_f64(week.tier.step()) * days) as usize;
        let around = |days: f64| week.levels[steps(days)].max(week.levels[steps(days) + 1]);
        let brief = next.max(now) - before;
        let is_daily = around(2.0) - around(1.5).max(around(2.5)) >= brief * ALIKE;
        if is_daily { brief } else { next.min(now.max(later)) - before }
    }
}

fn lowest(levels: &[f64]) -> f64 {
    levels.iter().copied().fold(f64::INFINITY, f64::min)
}

fn weight(age: Duration) -> f64 {
    FORGOTTEN.saturating_sub(age).div_duration_f64(FORGOTTEN - FRESH).min(1.0)
}
