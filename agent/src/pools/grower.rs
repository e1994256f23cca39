//! A consumer that grows, and whether that is to be expected of it.

use std::time::Duration;

use super::pool::{Consumer, Limit, Pool, Precedent};
use crate::{
    history::{CgroupHistory, Purpose, Rise, Series, Window},
    sample::units::{Amount, PerSecond},
};

/// The headroom is nearly gone when this share of it is left. It lies between two bars of the
/// lab: a model that loads into three quarters of the headroom must stay clear of it, and a leak
/// must reach it with a tenth of its run still ahead.
pub const NEARLY_GONE: f64 = 0.18;

/// Amounts that are measured over slightly different times may differ by this factor. A guess.
pub(super) const SLACK: f64 = 1.25;

/// A peak is nothing new unless it passes the earlier ones by this share of the growth. A guess,
/// checked on the simulator's healthy days.
const BEYOND_EARLIER_PEAK: f64 = 0.15;

/// A window this long holds several of any garbage collector's cycles in each quarter. A guess.
pub const SLOW: Duration = Duration::from_secs(1800);

/// A new consumer is unlike the others of its kind once it is this many times as large. A guess.
const FAR_LARGER: f64 = 1.5;

/// New workloads form a stream if there are this many, and the births of the middle half of
/// their amount are spread over this share of the window. Both are guesses: the replicas of one
/// rollout start together, and a stream has to fill a quarter of the window.
const LEAST_ARRIVALS: usize = 4;
const ARRIVAL_SPREAD: f64 = 0.125;

pub struct Grower<'a, A> {
    pub cgroup: &'a CgroupHistory,
    pub set_aside: Option<Purpose>,
    pub used: &'a Series<A>,
    pub grown: A,
    /// Its growth, less the part that others' shrinking or its own limit makes harmless.
    pub threat: A,
    pub rate: PerSecond<A>,
    pub nature: Nature,
    /// Its growth is ordinary, but the size that it is known to reach does not fit.
    pub is_too_large: bool,
    /// How far it has leaked before.
    pub leaked: A,
    /// It does not grow itself, but is one of a stream of new workloads.
    pub is_arrival: bool,
    /// Its limit will stop it before the pool is gone.
    pub is_stopped: bool,
    pub limit: Option<Limit<A>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// It is within what it, or others like it, have safely held.
    Ordinary,
    /// It is starting, and nothing tells where that will end.
    Unknown,
    /// It looks like a leak: it is past its start-up, or past all that could be expected of it.
    Credible,
}

impl<'a, A: Amount> Grower<'a, A> {
    /// `overflow` is how much of the pool's overflow counts.
    pub(super) fn new(
        pool: &Pool<A>,
        consumer: &Consumer<'a, A>,
        rise: &Rise<A>,
        window: Window,
        overflow: A,
    ) -> Self {
        let (grown, now) = (steady_growth(rise, window), consumer.used.latest());
        let (headroom, Precedent { request, usual, .. }) =
            (pool.spare + overflow, consumer.precedent);
        let known = consumer.used.earlier_peak(window).max(usual.unwrap_or_default());
        let is_within = |size: A| rise.peak <= size + grown * BEYOND_EARLIER_PEAK;
        let fits = |size: A| headroom + now - size >= (grown + headroom) * NEARLY_GONE;
        let is_ordinary = is_within(known)
            || request.is_some_and(|size| is_within(size) && fits(size))
            || is_like_a_job(consumer, rise.peak)
            || (window.length() >= SLOW && !consumer.used.has_rising_floor(window, rise));
        let has_outgrown = request.max(usual).is_some_and(|size| rise.peak > size * FAR_LARGER);
        Self {
            is_too_large: is_within(known) && known - now > headroom,
            nature: match (is_ordinary, consumer.is_established || has_outgrown) {
                (true, _) => Nature::Ordinary,
                (false, true) => Nature::Credible,
                (false, false) => Nature::Unknown,
            },
            limit: consumer.limit.map(|it| Limit {
                room: it.room + it.overflow.min(overflow) - (rise.peak - now),
                ..it
            }),
            ..Self::plain(consumer, grown, rise.rate)
        }
    }

    fn plain(consumer: &Consumer<'a, A>, grown: A, rate: PerSecond<A>) -> Self {
        let &Consumer { cgroup, set_aside, used, .. } = consumer;
        let (nature, is_arrival, is_stopped, limit) = (Nature::Unknown, false, false, None);
        Self {
            cgroup,
            set_aside,
            used,
            grown,
            threat: grown,
            rate,
            nature,
            is_too_large: false,
            leaked: consumer.precedent.leaked,
            is_arrival,
            is_stopped,
            limit,
        }
    }
}

fn is_like_a_job<A: Amount>(consumer: &Consumer<A>, size: A) -> bool {
    consumer.precedent.job.is_some_and(|job| size <= job * FAR_LARGER)
}

/// Growth that the present rate accounts for. An old step before a slow creep is left out.
pub(super) fn steady_growth<A: Amount>(rise: &Rise<A>, window: Window) -> A {
    rise.grown.min(A::new((rise.rate.0 * window.length().as_secs_f64() * SLACK) as u64))
}

/// A pool can fill although no consumer keeps growing, if new ones keep arriving. Each then has
/// its part of the pool's otherwise unexplained growth and rate. `arrivals` come with their ages.
pub(super) fn stream<'a, A: Amount>(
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
    // No one of them has most of it, and the middle half came over a good part of the window.
    let is_stream = arrivals.len() >= LEAST_ARRIVALS
        && amounts().max()? <= total * 0.5
        && age_at(0.75)? - age_at(0.25)? >= window.length().mul_f64(ARRIVAL_SPREAD);
    let (grown, rate) = (grown.min(total), rate * total.share_of(grown).min(1.0));
    let grower = |(_, consumer): &(_, &Consumer<'a, A>)| {
        let share = consumer.used.latest().share_of(total);
        let (grown, rate) = (grown * share, PerSecond::new(rate * share));
        let is_job = is_like_a_job(consumer, consumer.used.latest());
        let nature = if is_job { Nature::Ordinary } else { Nature::Unknown };
        Grower { nature, is_arrival: true, ..Grower::plain(consumer, grown, rate) }
    };
    is_stream.then(|| arrivals.iter().map(grower).collect())
}
