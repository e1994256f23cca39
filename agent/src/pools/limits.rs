//! Lets each grower go on at its rate until it meets its limit.

use std::{collections::BTreeMap, time::Duration};

use super::{grower::Grower, pool::Limit};
use crate::sample::units::Amount;

/// What the growers beneath one limit can still take, and how fast they do, in base units.
#[derive(Clone, Copy)]
struct Stop {
    room: f64,
    rate: f64,
}

impl Stop {
    fn seconds(self) -> f64 {
        self.room / self.rate
    }
}

/// By the index of the cgroup that has the limit.
fn stops<'g, A: Amount + 'g>(
    growers: impl Iterator<Item = &'g Grower<'g, A>>,
) -> BTreeMap<usize, Stop> {
    let mut stops = BTreeMap::new();
    for grower in growers {
        if let Some(Limit { on, room, .. }) = grower.limit {
            stops.entry(on).or_insert(Stop { room: room.as_f64(), rate: 0.0 }).rate +=
                grower.rate.0;
        }
    }
    stops
}

/// `None` if their limits stop them all before they have taken `amount`.
pub fn time_to_take<'g, A: Amount + 'g>(
    growers: impl Iterator<Item = &'g Grower<'g, A>> + Clone,
    amount: A,
) -> Option<Duration> {
    let mut stops: Vec<_> = stops(growers.clone()).into_values().collect();
    stops.sort_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    let full_rate: f64 = growers.map(|grower| grower.rate.0).sum();
    let (mut left, mut going) = (amount.as_f64(), full_rate);
    for stop in stops {
        if stop.seconds() > left / going {
            break;
        }
        (left, going) = (left - stop.room, going - stop.rate);
    }
    // When all have stopped, rounding can leave a trace of a rate.
    let seconds = (going > full_rate * 1e-6).then(|| left.max(0.0) / going)?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// A grower that meets its limit before `harm` comes is that much less of a threat.
pub fn apply_limits<A: Amount>(growers: &mut [Grower<A>], harm: Option<Duration>) {
    let (stops, seconds) =
        (stops(growers.iter()), harm.map_or(f64::INFINITY, |it| it.as_secs_f64()));
    for grower in growers {
        if let Some(stop) = grower.limit.map(|limit| stops[&limit.on])
            && stop.seconds() <= seconds
        {
            grower.threat =
                grower.threat * if seconds > 0.0 { stop.seconds() / seconds } else { 0.0 };
            grower.is_stopped = true;
        }
    }
}
