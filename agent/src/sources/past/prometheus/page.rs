//! One stretch of time, and the samples that the server has stored in it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use crate::sources::{
    past::{entry::Millis, lookahead::median},
    prometheus::{Client, Labels, Matchers, Series},
};

pub type Point = (Millis, f64);

/// A replica's point is added where the first series has none within this share of its interval.
const SAME_SCRAPE: f64 = 0.75;

/// The times above `after`, up to and with `until`.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub client: &'a Client,
    pub after: Millis,
    pub until: Millis,
    /// `None` for every stored sample.
    pub step: Option<Duration>,
}

pub fn seconds(time: Millis) -> f64 {
    time.0 as f64 / 1000.0
}

impl Page<'_> {
    /// The matching series, of which those with the same `identity` count as one: an HA pair
    /// stores each twice. A range selector is not subject to the lookback, which would carry a
    /// container on for five minutes after its exit, and hide a node's silence.
    pub fn samples<K: Ord>(
        &self,
        matchers: &Matchers,
        identity: impl Fn(&Labels) -> K,
    ) -> Result<Vec<(Labels, Vec<Point>)>> {
        let mut replicas = BTreeMap::<K, (Labels, Vec<Vec<Point>>)>::new();
        for series in self.fetch(matchers)? {
            let points = series.points().map(|(at, it)| (Millis((at * 1000.0).round() as u64), it));
            let points = points.filter(|(at, _)| self.after < *at && *at <= self.until).collect();
            let entry = replicas.entry(identity(&series.labels));
            entry.or_insert((series.labels, Vec::new())).1.push(points);
        }
        Ok(replicas.into_values().map(|(labels, points)| (labels, merge(points))).collect())
    }

    fn fetch(&self, matchers: &Matchers) -> Result<Vec<Series>> {
        let Some(step) = self.step else {
            return self.client.query(&self.whole(matchers), seconds(self.until));
        };
        // On multiples of the step, which is where a query frontend would move the times anyway.
        let length = step.as_millis() as u64;
        let (first, last) = (self.after.0 / length + 1, self.until.0 / length);
        if first > last {
            return Ok(Vec::new());
        }
        // Before Prometheus 3 a range includes its start, which belongs to the step before.
        let expression = format!("last_over_time({matchers}[{}ms])", length - 1);
        let times = seconds(Millis(first * length))..=seconds(Millis(last * length));
        self.client.query_range(&expression, times, step)
    }

    /// A range selector that covers the page, when it is asked for at the page's end.
    fn whole(&self, matchers: &Matchers) -> String {
        format!("{matchers}[{}s]", self.until.since(self.after).as_secs() + 1)
    }

    /// The highest value of each matching series in the page and the `earlier` time before it.
    pub fn highest(&self, matchers: &Matchers, earlier: Duration) -> Result<Vec<(Labels, f64)>> {
        let range = Self { after: self.after.minus(earlier), ..*self }.whole(matchers);
        let found = self.client.query(&format!("max_over_time({range})"), seconds(self.until))?;
        let value = |series: &Series| series.points().next().map(|(_, value)| value);
        Ok(found.into_iter().filter_map(|it| value(&it).map(|value| (it.labels, value))).collect())
    }
}

/// The fullest replica's points, and the others' where it has a gap.
fn merge(mut replicas: Vec<Vec<Point>>) -> Vec<Point> {
    // Of equals the first is taken, so that one page follows the same replica as the next.
    replicas.reverse();
    replicas.sort_by_key(Vec::len);
    let mut points = replicas.pop().unwrap_or_default();
    for mut other in replicas {
        let mut gaps: Vec<_> = points.array_windows().map(|[a, b]| b.0.since(a.0)).collect();
        let near = median(&mut gaps).unwrap_or_default().mul_f64(SAME_SCRAPE);
        other.retain(|(time, _)| {
            let first_near = points.partition_point(|point| point.0 < time.minus(near));
            points.get(first_near).is_none_or(|point| point.0 > time.plus(near))
        });
        points.extend(other);
        points.sort_by_key(|point| point.0);
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_fills_only_the_gaps() {
        let at = |seconds: &[u64]| seconds.iter().map(|it| (Millis(it * 1000), 1.0)).collect();
        let merged = merge(vec![at(&[35, 65, 95, 125]), at(&[0, 30, 60, 150, 180])]);
        let expected: Vec<_> = at(&[0, 30, 60, 95, 125, 150, 180]);
        assert_eq!(merged, expected);
    }
}
