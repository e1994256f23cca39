//! A sample's cgroups as changes to the sample before. Most do not change at all.

use std::time::Duration;

use minicbor::{Decode, Encode};
use rustc_hash::FxHashMap;

use crate::sample::{Cgroup, CgroupId, Counters, Detail, units::Bytes};

#[derive(Default, Encode, Decode)]
#[cbor(map)]
pub struct Changes {
    /// The new order of ids, or nothing if it is the same.
    #[cbor(n(0), decode_with = "crate::sample::cbor::many")]
    order: Vec<CgroupId>,
    #[cbor(n(1), decode_with = "crate::sample::cbor::many")]
    changed: Vec<Change>,
}

#[derive(Default, Encode, Decode)]
#[cbor(map)]
struct Change {
    /// How many cgroups since the last change are the same.
    #[n(0)]
    unchanged: usize,
    /// For a new cgroup, and for any change that the other fields cannot express.
    #[n(1)]
    whole: Option<Box<Cgroup>>,
    #[n(2)]
    usage_gain_kib: Option<i64>,
    #[n(3)]
    counters_gain: Option<Box<Counters>>,
    #[n(4)]
    detail: Option<Detail>,
    #[n(5)]
    oldest_request: Option<Duration>,
}

impl Changes {
    /// Also brings `before` up to `now`.
    pub fn between(before: &mut Vec<Cgroup>, now: &[Cgroup]) -> Self {
        let mut changes = Self::default();
        let id = |cgroup: &Cgroup| cgroup.info.id;
        if !before.iter().map(id).eq(now.iter().map(id)) {
            changes.order = now.iter().map(id).collect();
            reorder(before, &changes.order);
        }
        let mut unchanged = 0;
        for (before, now) in before.iter_mut().zip(now) {
            if before == now {
                unchanged += 1;
                continue;
            }
            let mut change = Change::guess(before, now);
            change.apply(before);
            if before != now {
                change = Change { whole: Some(Box::new(now.clone())), ..Change::default() };
                before.clone_from(now);
            }
            changes.changed.push(Change { unchanged: std::mem::take(&mut unchanged), ..change });
        }
        changes
    }

    pub fn apply(&self, cgroups: &mut Vec<Cgroup>) {
        if !self.order.is_empty() {
            reorder(cgroups, &self.order);
        }
        let mut rest = cgroups.iter_mut();
        for change in &self.changed {
            if let Some(cgroup) = rest.nth(change.unchanged) {
                change.apply(cgroup);
            }
        }
    }
}

/// A new cgroup starts blank.
fn reorder(cgroups: &mut Vec<Cgroup>, order: &[CgroupId]) {
    let blank = Cgroup::default();
    let mut old: FxHashMap<_, _> =
        cgroups.drain(..).map(|cgroup| (cgroup.info.id, cgroup)).collect();
    cgroups.extend(order.iter().map(|id| old.remove(id).unwrap_or_else(|| blank.clone())));
}

impl Change {
    fn guess(before: &Cgroup, now: &Cgroup) -> Self {
        let mut gain = Counters::default();
        for (counter, amount) in
            now.counters.since(&before.counters).iter().filter(|&(_, amount)| amount > 0)
        {
            gain.add(counter, amount);
        }
        let usage_gain = now
            .usage
            .zip(before.usage)
            .map(|(now, before)| now.0.wrapping_sub(before.0) as i64 / 1024);
        Self {
            usage_gain_kib: usage_gain.filter(|&gain| gain != 0),
            counters_gain: (!gain.is_zero()).then(|| Box::new(gain)),
            detail: now.detail.filter(|_| now.detail != before.detail),
            oldest_request: now
                .oldest_request
                .filter(|_| now.oldest_request != before.oldest_request),
            ..Self::default()
        }
    }

    fn apply(&self, cgroup: &mut Cgroup) {
        if let Some(whole) = &self.whole {
            cgroup.clone_from(whole);
        }
        if let Some(gain) = self.usage_gain_kib {
            cgroup.usage = cgroup
                .usage
                .map(|usage| Bytes(usage.0.wrapping_add_signed(gain.wrapping_mul(1024))));
        }
        if let Some(gain) = &self.counters_gain {
            cgroup.counters.add_all(gain);
        }
        cgroup.detail = self.detail.or(cgroup.detail);
        cgroup.oldest_request = self.oldest_request.or(cgroup.oldest_request);
    }
}
