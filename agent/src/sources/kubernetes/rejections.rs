//! Counts of the pods that the kubelet refused, by reason and owner.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::sample::{Rejection, units::WallTime};

/// A rejection counts as recent for this long. The docs and the metrics name the figure.
const RECENT_MINUTES: u64 = 10;

/// How many pairs of reason and owner get series. The rest fold into one, with the reason `other`.
const LISTED: usize = 5;

/// Past this many, as when each pod has a Job of its own, new owners go unnamed. A guess.
const MOST_TALLIES: usize = 2048;

type Key = (String, Option<String>);

#[derive(Default)]
pub struct Rejections(BTreeMap<Key, Tally>);

#[derive(Default)]
struct Tally {
    remaining: u32,
    /// By the minute since 1970.
    recent: BTreeMap<u64, u32>,
}

impl Rejections {
    pub fn add(&mut self, reason: &str, owner: Option<String>, at: WallTime, now: WallTime) {
        let tally = self.tally(reason, owner);
        tally.remaining += 1;
        if is_recent(at.0 / 60, now) {
            *tally.recent.entry(at.0 / 60).or_default() += 1;
        }
    }

    pub fn remove(&mut self, reason: &str, owner: Option<String>) {
        let named = (reason.to_owned(), owner);
        let key = if self.0.contains_key(&named) { named } else { (named.0, None) };
        self.0.entry(key).and_modify(|tally| tally.remaining = tally.remaining.saturating_sub(1));
    }

    fn tally(&mut self, reason: &str, owner: Option<String>) -> &mut Tally {
        let named = (reason.to_owned(), owner);
        let fits = self.0.len() < MOST_TALLIES || self.0.contains_key(&named);
        self.0.entry(if fits { named } else { (named.0, None) }).or_default()
    }

    /// The most recent first.
    pub fn list(&mut self, now: WallTime) -> Vec<Rejection> {
        self.0.retain(|_, tally| {
            tally.recent.retain(|&minute, _| is_recent(minute, now));
            tally.remaining > 0 || !tally.recent.is_empty()
        });
        let counts = |tally: &Tally| (tally.recent.values().sum::<u32>(), tally.remaining);
        let mut all: Vec<_> = self.0.iter().map(|(key, tally)| (key, counts(tally))).collect();
        all.sort_by_key(|&(_, counts)| Reverse(counts));
        let other = ("other".to_owned(), None);
        let rest = all.split_off(LISTED.min(all.len())).into_iter().map(|(_, counts)| counts);
        all.extend(rest.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|counts| (&other, counts)));
        let rejection = |((reason, owner), (recent, remaining)): (&Key, _)| Rejection {
            reason: reason.clone(),
            owner: owner.clone(),
            recent,
            remaining,
        };
        all.into_iter().map(rejection).collect()
    }
}

fn is_recent(minute: u64, now: WallTime) -> bool {
    minute.abs_diff(now.0 / 60) <= RECENT_MINUTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_leads_the_list_and_ages_out_while_its_pods_remain() {
        let (mut rejections, now) = (Rejections::default(), WallTime(86_400));
        (0..3).for_each(|_| rejections.add("OutOfcpu", Some("storm".into()), now, now));
        (0..5000)
            .for_each(|job| rejections.add("OutOfcpu", Some(job.to_string()), WallTime(0), now));
        let listed = rejections.list(now);
        assert_eq!((listed[0].owner.as_deref(), listed[0].recent), (Some("storm"), 3));
        assert_eq!((listed.len(), rejections.0.len()), (LISTED + 1, MOST_TALLIES + 1));

        let later = rejections.list(WallTime(now.0 + 11 * 60));
        assert!(later.iter().all(|rejection| rejection.recent == 0));
        assert_eq!(later.iter().map(|rejection| rejection.remaining).sum::<u32>(), 5003);
    }
}
