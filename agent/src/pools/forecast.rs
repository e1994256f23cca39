//! Who is using up a pool's headroom, and when it will be gone.
//!
//! Only growth that a consumer owns counts. Each forecast covers one window of time; which of
//! them deserves a warning is for the detector to say.

use std::{cell::LazyCell, collections::BTreeMap, time::Duration};

use super::pool::{Consumer, Limit, Overflow, Pool};
use crate::{
    history::{CgroupHistory, Purpose, Rise, Window},
    sample::units::{Amount, PerSecond},
};

/// The headroom is nearly gone when this share of it is left. It lies between two bars of the
/// lab: a model that loads into three quarters of the headroom must stay clear of it, and a leak
/// must reach it with a tenth of its run still ahead.
pub const NEARLY_GONE: f64 = 0.18;

/// A window in which the pool lost a smaller share of what it had spare is skipped, to save
/// work. It is about half of the least share that is reported.
const LEAST_USED: f64 = 0.07;

/// The pool's tolerance is an estimate, so it may add at most this much to a forecast. Otherwise
/// a slow leak would be paged late. A guess.
const LONGEST_TOLERANCE: Duration = Duration::from_secs(240);

/// Amounts that are measured over slightly different times may differ by this factor. A guess.
const SLACK: f64 = 1.25;

/// A peak is nothing new unless it passes the earlier ones by this share of the growth. A guess,
/// checked on the simulator's healthy days.
const BEYOND_EARLIER_PEAK: f64 = 0.15;

/// New workloads form a stream if there are this many, and the births of the middle half of
/// their amount are spread over this share of the window. Both are guesses: the replicas of one
/// rollout start together, and a stream has to fill a quarter of the window.
const LEAST_ARRIVALS: usize = 4;
const ARRIVAL_SPREAD: f64 = 0.125;

/// An overflow is shown to work once it takes this share of the growth. A guess.
const OVERFLOW_WORKS: f64 = 0.25;

/// Growth by this share of a pool's capacity stays a threat even while the overflow takes it, so
/// that a leak's warning does not lapse when the swapping begins. A guess.
const LARGE_GROWTH: f64 = 0.25;

pub struct Grower<'a, A> {
    pub cgroup: &'a CgroupHistory,
    pub set_aside: Option<Purpose>,
    pub grown: A,
    /// Its growth, less the part that others' shrinking or its own limit makes harmless.
    pub threat: A,
    pub rate: PerSecond<A>,
    /// It is past its start-up, and above anything that it has safely held before.
    pub is_credible: bool,
    /// It does not grow itself, but is one of a stream of new workloads.
    pub is_arrival: bool,
    /// Its limit will stop it before the pool is gone.
    pub is_stopped: bool,
    pub limit: Option<Limit<A>>,
}

pub struct Forecast<'a, A> {
    pub window: Window,
    /// How far the pool as a whole has risen in the window.
    pub net: A,
    pub growers: Vec<Grower<'a, A>>,
    /// What the growers can still take, counted from their peaks.
    pub headroom: A,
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
    /// One for each window in which the pool is being used up. Swap helps only if the memory that
    /// goes there is idle, and nothing tells that beforehand. So where there is an overflow, a
    /// second forecast may do without it.
    pub fn all(pool: &Pool<'a, A>) -> Vec<Self> {
        let consumers = LazyCell::new(|| pool.consumers());
        let mut all = Vec::new();
        for window in Window::all() {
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
                // Under a garbage collector, the way back up to the last peak is already taken.
                headroom = headroom - (rise.peak - consumer.used.latest());
                growers.push(Grower::new(consumer, &rise, window, reachable, overflow));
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
        let best_case = reachable + pool.untested;
        Some(Self {
            window,
            net,
            growers,
            headroom,
            best_case,
            time_to_stall,
            if_overflow_helps: None,
        })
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

    pub fn credible_threat(&self) -> A {
        self.growers.iter().filter(|grower| grower.is_credible).map(|grower| grower.threat).sum()
    }

    /// The share of the headroom that `growth` has used up.
    pub fn used_by(&self, growth: A) -> f64 {
        growth.share_of(growth + self.headroom)
    }
}

impl<'a, A: Amount> Grower<'a, A> {
    fn new(
        consumer: &Consumer<'a, A>,
        rise: &Rise<A>,
        window: Window,
        headroom: A,
        overflow: A,
    ) -> Self {
        let (grown, now) = (steady_growth(rise, window), consumer.used.latest());
        let earlier = consumer.used.earlier_peak(window);
        let earlier_peak_fits = headroom + now - earlier >= (grown + headroom) * NEARLY_GONE;
        let is_familiar = earlier_peak_fits && rise.peak <= earlier + grown * BEYOND_EARLIER_PEAK;
        Self {
            cgroup: consumer.cgroup,
            set_aside: consumer.set_aside,
            grown,
            threat: grown,
            rate: rise.rate,
            is_credible: consumer.is_established && !is_familiar,
            is_arrival: false,
            is_stopped: false,
            limit: consumer.limit.map(|it| Limit {
                room: it.room + it.overflow.min(overflow) - (rise.peak - now),
                ..it
            }),
        }
    }
}

fn total_rate<A: Amount>(growers: &[Grower<A>]) -> PerSecond<A> {
    PerSecond::new(growers.iter().map(|grower| grower.rate.0).sum())
}

/// Growth that the present rate accounts for. An old step before a slow creep is left out.
fn steady_growth<A: Amount>(rise: &Rise<A>, window: Window) -> A {
    rise.grown.min(A::new((rise.rate.0 * window.length().as_secs_f64() * SLACK) as u64))
}

/// The pool's overflow, unless the growth is too fast for it, or is mostly in consumers that may
/// take only so much.
fn usable_overflow<A: Amount>(pool: &Pool<A>, all: &[Consumer<A>], window: Window, net: A) -> A {
    let is_too_slow = |speed: PerSecond<A>| speed.0 < pool.used.rise(window).rate.0;
    let Overflow { amount, most_speed, .. } = pool.overflow;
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

/// A pool can fill although no consumer keeps growing, if new ones keep arriving. Each then has
/// its part of the pool's otherwise unexplained growth and rate. `arrivals` come with their ages.
fn stream<'a, A: Amount>(
    mut arrivals: Vec<(Duration, &Consumer<'a, A>)>,
    window: Window,
    grown: A,
    rate: f64,
) -> Option<Vec<Grower<'a, A>>> {
    arrivals.retain(|(_, consumer)| consumer.used.latest() > A::default());
    arrivals.sort_by_key(|(age, _)| *age);
    let amounts = || arrivals.iter().map(|(_, consumer)| consumer.used.latest());
    let total: A = amounts().sum();
    let age_at = |share: f64| {
        let mut sum = A::default();
        let reaches = |amount| {
            sum += amount;
            sum >= total * share
        };
        Some(arrivals[amounts().position(reaches)?].0)
    };
    let is_stream = arrivals.len() >= LEAST_ARRIVALS
        && amounts().max()? <= total * 0.5
        && age_at(0.75)? - age_at(0.25)? >= window.length().mul_f64(ARRIVAL_SPREAD);
    let (grown, rate) = (grown.min(total), rate * total.share_of(grown).min(1.0));
    let grower = |(_, consumer): &(_, &Consumer<'a, A>)| {
        let share = consumer.used.latest().share_of(total);
        Grower {
            cgroup: consumer.cgroup,
            set_aside: consumer.set_aside,
            grown: grown * share,
            threat: grown * share,
            rate: PerSecond::new(rate * share),
            is_credible: false,
            is_arrival: true,
            is_stopped: false,
            limit: None,
        }
    };
    is_stream.then(|| arrivals.iter().map(grower).collect())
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
