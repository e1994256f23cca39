//! Who is using up a pool's headroom, and when it will be gone.
//!
//! Only growth that a consumer owns counts. Each forecast covers one window of time; which of
//! them deserves a warning is for the detector to say.

use std::{cell::LazyCell, time::Duration};

use super::{
    grower::{Grower, Nature, SLACK, steady_growth, stream},
    limits::{apply_limits, time_to_take},
    peaks::{Leaks, Peaks},
    pool::{Consumer, Overflow, Pool},
};
use crate::{
    history::Window,
    sample::units::{Amount, PerSecond},
};

/// A window in which the pool lost a smaller share of what it had spare is skipped, to save
/// work. It is about half of the least share that is reported.
const LEAST_USED: f64 = 0.07;

/// The pool's tolerance is an estimate, so it may add at most this much to a forecast. Otherwise
/// a slow leak would be paged late. A guess.
const LONGEST_TOLERANCE: Duration = Duration::from_secs(240);

/// A leak with a smaller share of the credible growth is taken for a part of the pool's ordinary
/// use. This bounds the work.
const LEAST_LEAK: f64 = 0.05;

/// An overflow is shown to work once it takes this share of the growth. A guess.
const OVERFLOW_WORKS: f64 = 0.25;

/// Growth by this share of a pool's capacity stays a threat even while the overflow takes it, so
/// that a leak's warning does not lapse when the swapping begins. A guess.
const LARGE_GROWTH: f64 = 0.25;

pub struct Forecast<'a, A> {
    pub window: Window,
    /// How far the pool as a whole has risen in the window.
    pub net: A,
    pub growers: Vec<Grower<'a, A>>,
    /// What the growers can still take, counted from their peaks.
    pub headroom: A,
    /// How much less that is at the pool's ordinary peaks. It is known only beside a credible grower.
    pub peaks: Peaks<A>,
    /// The growth speeds up by this share of itself each second.
    pub acceleration: Option<f64>,
    /// The headroom if all that is untested proves spare.
    pub best_case: A,
    /// `None` if limits will stop the growth in time.
    pub time_to_stall: Option<Duration>,
    /// Until each of `peaks` no longer fits. `None` if limits will leave room for it.
    pub until_peak_soon: Option<Duration>,
    pub until_daily_peak: Option<Duration>,
    /// Given if this forecast supposes that the pool's overflow will not help.
    pub if_overflow_helps: Option<Outcome<A>>,
}

/// How a forecast ends if the pool's overflow takes its part of the growth.
#[derive(Clone, Copy)]
pub struct Outcome<A> {
    pub headroom: A,
    pub time_to_stall: Option<Duration>,
    /// The overflow is taking the growth already.
    pub has_begun: bool,
}

impl<'a, A: Amount> Forecast<'a, A> {
    /// One for each window up to `longest` in which the pool is being used up. Swap helps only if
    /// the memory that goes there is idle, and nothing tells that beforehand. So where there is an
    /// overflow, a second forecast may do without it.
    pub fn all(pool: &Pool<'a, A>, longest: Duration) -> Vec<Self> {
        let consumers = LazyCell::new(|| pool.consumers());
        let mut all = Vec::new();
        for window in
            Window::resolved(pool.history.interval).take_while(|it| it.length() <= longest)
        {
            let net = pool.used.above_trough(window);
            if net < A::NOISE || net.share_of(net + pool.spare) < LEAST_USED {
                continue;
            }
            let counting = |overflow| Self::new(pool, &consumers, window, net, overflow);
            let overflow = usable_overflow(pool, &consumers, window, net);
            let Some(full) = counting(overflow) else { continue };
            let works = pool.overflow.taken.0 >= full.rate().0 * OVERFLOW_WORKS;
            if overflow > A::default() && (!works || full.grown() >= pool.capacity * LARGE_GROWTH) {
                let Self { headroom, time_to_stall, .. } = full;
                let if_overflow_helps = Some(Outcome { headroom, time_to_stall, has_begun: works });
                all.extend(counting(A::default()).map(|it| Self { if_overflow_helps, ..it }));
            }
            all.push(full);
        }
        all
    }

    fn new(
        pool: &Pool<A>,
        consumers: &[Consumer<'a, A>],
        window: Window,
        net: A,
        overflow: A,
    ) -> Option<Self> {
        let reachable = pool.spare + overflow;
        let (mut growers, mut headroom) = (Vec::new(), reachable);
        let (mut arrivals, mut explained_rate) = (Vec::new(), 0.0);
        for consumer in consumers {
            let rise = consumer.used.rise(window);
            let is_growing = rise.is_going && !consumer.used.has_stopped(window, &rise);
            if is_growing || consumer.is_established {
                explained_rate += rise.rate.0;
            }
            if is_growing {
                let grower = growers.push_mut(Grower::new(pool, consumer, &rise, window, overflow));
                // Under a garbage collector, the way back up to the last peak is already taken.
                if grower.nature != Nature::Ordinary {
                    headroom = headroom - (rise.peak - consumer.used.latest());
                }
            } else if let Some(born) = consumer.cgroup.born().filter(|_| !consumer.cgroup.is_root())
            {
                let age = pool.history.at.since(born);
                arrivals.extend((age <= window.length()).then_some((age, consumer)));
            }
        }

        // One workload's growth is harmless as far as others shrink.
        let gross: A = growers.iter().map(|grower| grower.grown).sum();
        let real = (net * SLACK).share_of(gross).min(1.0);
        for grower in &mut growers {
            (grower.threat, grower.rate.0) = (grower.grown * real, grower.rate.0 * real);
        }

        let rise = pool.used.rise(window);
        // Most of the pool's growth is in no consumer that keeps growing.
        if rise.is_going && explained_rate < rise.rate.0 / 2.0 {
            let (grown, rate) =
                (steady_growth(&rise, window) - gross, rise.rate.0 - explained_rate);
            let goes_on = || !pool.used.has_stopped(window, &rise);
            growers.extend(
                stream(arrivals, window, grown, rate).filter(|_| goes_on()).into_iter().flatten(),
            );
        }

        let rate = total_rate(&growers).0;
        if rate <= 0.0 {
            return None;
        }
        let own_peaks = reachable - headroom;
        let peaks = others_peaks(pool, &growers, headroom, own_peaks);
        let tolerated = (pool.tolerance.as_f64() / rate).min(LONGEST_TOLERANCE.as_secs_f64());
        let plain = time_to_take(growers.iter(), headroom);
        // Ordinary growth is a peak under way, and must not count twice.
        let unusual = growers.iter().filter(|grower| grower.nature != Nature::Ordinary);
        let [until_peak_soon, until_daily_peak] =
            [peaks.soon, peaks.daily].map(|peak| match peak >= A::NOISE {
                true => time_to_take(unusual.clone(), headroom - peak),
                false => plain,
            });
        apply_limits(&mut growers, until_daily_peak);
        let with_tolerance =
            |time: Duration| time.saturating_add(Duration::from_secs_f64(tolerated));
        let mut forecast = Self {
            window,
            net,
            growers,
            headroom,
            peaks,
            acceleration: None,
            best_case: reachable + pool.untested,
            time_to_stall: plain.map(with_tolerance),
            until_peak_soon: until_peak_soon.map(with_tolerance),
            until_daily_peak: until_daily_peak.map(with_tolerance),
            if_overflow_helps: None,
        };
        if forecast.used_by(forecast.threat_of(Nature::Credible)) >= LEAST_USED {
            forecast.speed_up();
        }
        Some(forecast)
    }

    /// Brings the stall forward if one unlimited leak is most of the growth, and speeds up.
    fn speed_up(&mut self) {
        let is_most = |it: &&Grower<A>| {
            it.nature == Nature::Credible && !it.is_stopped && it.threat > self.threat() * 0.5
        };
        let largest = self.growers.iter().max_by_key(|it| it.threat).filter(is_most);
        // The growth may have begun in the middle of the window.
        let windows = [self.window, self.window.halved()];
        self.acceleration = largest
            .and_then(|it| windows.into_iter().find_map(|window| it.used.acceleration(window)));
        let Some(speed_up) = self.acceleration else { return };
        // The rate was measured around a quarter of the window ago.
        let since = libm::exp(speed_up * self.window.length().as_secs_f64() / 4.0);
        for time in [&mut self.time_to_stall, &mut self.until_peak_soon, &mut self.until_daily_peak]
            .into_iter()
            .flatten()
        {
            let seconds = libm::log1p(speed_up * time.as_secs_f64() / since) / speed_up;
            *time = Duration::try_from_secs_f64(seconds).unwrap_or(*time);
        }
    }

    pub fn rate(&self) -> PerSecond<A> {
        total_rate(&self.growers)
    }

    pub fn grown(&self) -> A {
        self.growers.iter().map(|grower| grower.grown).sum()
    }

    pub fn threat(&self) -> A {
        self.growers.iter().map(|grower| grower.threat).sum()
    }

    pub fn threat_of(&self, nature: Nature) -> A {
        self.growers
            .iter()
            .filter(|grower| grower.nature == nature)
            .map(|grower| grower.threat)
            .sum()
    }

    /// Of those whose growth is not ordinary.
    pub fn unusual_threat(&self) -> A {
        self.threat() - self.threat_of(Nature::Ordinary)
    }

    /// The same, with those whose ordinary size does not fit.
    pub fn unbounded_threat(&self) -> A {
        self.unusual_threat()
            + self.growers.iter().filter(|it| it.is_too_large).map(|it| it.threat).sum()
    }

    /// The share of the headroom that `growth` has used up.
    pub fn used_by(&self, growth: A) -> f64 {
        growth.share_of(growth + self.headroom)
    }
}

fn total_rate<A: Amount>(growers: &[Grower<A>]) -> PerSecond<A> {
    PerSecond::new(growers.iter().map(|grower| grower.rate.0).sum())
}

/// The pool's overflow, unless the growth is too fast for it, or is mostly in consumers that may
/// take only so much.
fn usable_overflow<A: Amount>(pool: &Pool<A>, all: &[Consumer<A>], window: Window, net: A) -> A {
    let Overflow { amount, most_speed, taken, .. } = pool.overflow;
    let is_too_slow =
        |speed: PerSecond<A>| speed.0.max(taken.0 * SLACK) < pool.used.rise(window).rate.0;
    if amount == A::default() || most_speed.is_some_and(is_too_slow) {
        return A::default();
    }
    let (mut grown, mut allowed) = (A::default(), A::default());
    for (consumer, room) in all.iter().filter_map(|it| Some((it, it.overflow_allowed?))) {
        let growth = consumer.used.rise(window).grown;
        grown += growth;
        allowed += if growth >= A::NOISE { room } else { A::default() };
    }
    if grown < net * 0.5 { amount } else { amount.min(allowed) }
}

/// The pool's ordinary peaks beside the credible growers, if those matter. `own_peaks` are the
/// growers' own, which are among the pool's and have been taken off the headroom already.
fn others_peaks<A: Amount>(
    pool: &Pool<A>,
    growers: &[Grower<A>],
    headroom: A,
    own_peaks: A,
) -> Peaks<A> {
    let credible = || growers.iter().filter(|grower| grower.nature == Nature::Credible);
    let grown: A = credible().map(|grower| grower.threat).sum();
    if grown.share_of(grown + headroom) < LEAST_USED {
        return Peaks::default();
    }
    let leaks = || credible().filter(|grower| grower.threat >= grown * LEAST_LEAK);
    let leaks = Leaks {
        series: leaks().map(|it| it.used).collect(),
        earlier: leaks().map(|it| it.leaked).sum(),
    };
    let peaks = Peaks::of(pool.used, &leaks, headroom + own_peaks + grown, pool.history.interval);
    Peaks { soon: peaks.soon - own_peaks, daily: peaks.daily - own_peaks, ..peaks }
}
