//! Who is using up a pool's headroom, and when it will be gone.
//!
//! Only growth that a consumer owns counts. Each forecast covers one window of time; which of
//! them deserves a warning is for the detector to say.

use std::{cell::LazyCell, collections::BTreeMap, time::Duration};

use super::{
    grower::{Grower, Nature, SLACK, steady_growth, stream},
    peaks::Peaks,
    pool::{Consumer, Limit, Overflow, Pool},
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

/// In a stored history with samples minutes apart, a step looks like growth in any window that has
/// fewer samples than this.
const LEAST_SAMPLES: u32 = 6;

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
    /// One for each window up to `longest` in which the pool is being used up. Swap helps only if the memory that
    /// goes there is idle, and nothing tells that beforehand. So where there is an overflow, a
    /// second forecast may do without it.
    pub fn all(pool: &Pool<'a, A>, longest: Duration) -> Vec<Self> {
        let consumers = LazyCell::new(|| pool.consumers());
        let mut all = Vec::new();
        let interval = pool.history.interval;
        let is_resolved =
            |it: &Window| interval.as_secs() <= 1 || it.length() >= interval * LEAST_SAMPLES;
        for window in Window::all().take_while(|it| it.length() <= longest).filter(is_resolved) {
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
        let tolerated = (pool.tolerance.as_f64() / rate).min(LONGEST_TOLERANCE.as_secs_f64());
        let time_to_stall = project(&mut growers, headroom)
            .map(|until_gone| until_gone.saturating_add(Duration::from_secs_f64(tolerated)));
        let mut forecast = Self {
            window,
            net,
            growers,
            headroom,
            peaks: Peaks::default(),
            acceleration: None,
            best_case: reachable + pool.untested,
            time_to_stall,
            if_overflow_helps: None,
        };
        let credible = forecast.threat_of(Nature::Credible);
        if forecast.used_by(credible) >= LEAST_USED {
            let is_leak = |it: &&Grower<A>| {
                it.nature == Nature::Credible && it.threat >= credible * LEAST_LEAK
            };
            let leaks: Vec<_> = forecast.growers.iter().filter(is_leak).map(|it| it.used).collect();
            let peaks = Peaks::of(pool.used, &leaks, reachable + credible, pool.history.interval);
            // The growers' own peaks are among the pool's, and are taken off the headroom already.
            let own = reachable - headroom;
            forecast.peaks = Peaks { soon: peaks.soon - own, daily: peaks.daily - own, ..peaks };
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
        if let Some((speed_up, time)) = self.acceleration.zip(self.time_to_stall) {
            // The rate was measured around a quarter of the window ago.
            let since = libm::exp(speed_up * self.window.length().as_secs_f64() / 4.0);
            let seconds = libm::log1p(speed_up * time.as_secs_f64() / since) / speed_up;
            self.time_to_stall = Duration::try_from_secs_f64(seconds).ok().or(Some(time));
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

/// Lets each grower go on until it meets its limit, and returns when the headroom is gone. A
/// grower that stops sooner is that much less of a threat.
fn project<A: Amount>(growers: &mut [Grower<A>], headroom: A) -> Option<Duration> {
    // By the cgroup that has the limit: its room, and the rate of all the growers beneath it.
    let mut limits = BTreeMap::<usize, (f64, f64)>::new();
    for grower in growers.iter() {
        if let Some(Limit { on, room, .. }) = grower.limit {
            limits.entry(on).or_insert((room.as_f64(), 0.0)).1 += grower.rate.0;
        }
    }
    let mut stops: Vec<_> = limits.values().copied().collect();
    stops.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));

    let full_rate = total_rate(growers).0;
    let (mut left, mut going) = (headroom.as_f64(), full_rate);
    for (room, rate) in stops {
        if room / rate > left / going {
            break;
        }
        (left, going) = (left - room, going - rate);
    }
    // When all have stopped, rounding can leave a trace of a rate.
    let seconds = if going > full_rate * 1e-6 { left.max(0.0) / going } else { f64::INFINITY };
    for grower in growers {
        if let Some(Limit { on, .. }) = grower.limit
            && let (room, rate) = limits[&on]
            && room / rate <= seconds
        {
            grower.threat = grower.threat * if seconds > 0.0 { room / rate / seconds } else { 0.0 };
            grower.is_stopped = true;
        }
    }
    Duration::try_from_secs_f64(seconds).ok()
}
