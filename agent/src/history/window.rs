//! The time scales of a series: its tiers, and the windows over which its growth is measured.

use std::{ops::Range, time::Duration};

pub(super) const TIERS: usize = 8;
pub const STEPS: usize = 40;

/// In a stored history with samples minutes apart, a step looks like growth in any window that has
/// fewer samples than this.
const LEAST_SAMPLES: u32 = 6;

/// One of a series' resolutions.
#[derive(Clone, Copy, Debug)]
pub struct Tier(pub(super) usize);

impl Tier {
    /// The finest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..TIERS).map(Self)
    }

    pub fn step(self) -> Duration {
        Duration::from_secs(step_seconds(self.0))
    }
}

/// A stretch of time that ends now.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub(super) tier: usize,
    pub(super) steps_per_quarter: usize,
}

impl Window {
    /// From 4 s to 6 days, each twice the one before. So for any rise there is one
    /// that holds all of it, and whose second half lies within it.
    pub fn all() -> impl Iterator<Item = Self> {
        let shortest = [1, 2].map(|steps_per_quarter| Self { tier: 0, steps_per_quarter });
        let rest = (0..TIERS)
            .flat_map(|tier| [4, 8].map(|steps_per_quarter| Self { tier, steps_per_quarter }));
        shortest.into_iter().chain(rest)
    }

    /// Those that hold enough samples, if these come every `interval`.
    pub fn resolved(interval: Duration) -> impl Iterator<Item = Self> {
        Self::all()
            .filter(move |it| interval.as_secs() <= 1 || it.length() >= interval * LEAST_SAMPLES)
    }

    /// The next longer window, or the longest.
    pub fn doubled(self) -> Self {
        Self::all().find(|longer| longer.length() > self.length()).unwrap_or(self)
    }

    /// The next shorter window, or the shortest.
    pub fn halved(self) -> Self {
        Self::all().take_while(|shorter| shorter.length() < self.length()).last().unwrap_or(self)
    }

    /// The steps of its tier that make up a quarter, the newest being 0. Quarter 4 lies before it.
    pub(super) fn quarter(self, back: usize) -> Range<usize> {
        back * self.steps_per_quarter..(back + 1) * self.steps_per_quarter
    }

    /// How many steps of a tier it takes to cover it.
    pub(super) fn steps_in(self, tier: usize) -> usize {
        self.length().as_secs().div_ceil(step_seconds(tier)) as usize
    }

    pub fn length(self) -> Duration {
        Duration::from_secs(4 * self.steps_per_quarter as u64 * step_seconds(self.tier))
    }
}

pub(super) const fn step_seconds(tier: usize) -> u64 {
    1 << (2 * tier)
}
