//! A server's history of its nodes, read a page at a time.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};

use super::{
    containers,
    fleet::{self, Fleet, HELD},
    node::NodeSeries,
    page::{Page, seconds},
};
use crate::sources::{
    past::entry::{Entry, Millis, Past},
    prometheus::{Client, Matchers, TooLarge},
};

/// A page's length follows the size of the last one, towards this many entries. That is some
/// 3 MB of JSON, and far below the 50 million samples that Prometheus allows a query.
const ENTRIES_IN_A_PAGE: usize = 100_000;
const FIRST_PAGE: Duration = Duration::from_secs(3600);
const SHORTEST_PAGE: Duration = Duration::from_secs(60);

/// At the shortest step of 5 s this is 4,320 steps, of the 11,000 that Prometheus allows.
const LONGEST_PAGE: Duration = Duration::from_secs(6 * 3600);

/// Prometheus writes `up` for every target, at least this often.
const LONGEST_SCRAPE_INTERVAL: Duration = Duration::from_secs(120);

pub struct Request<'a> {
    pub from: Millis,
    pub to: Millis,
    /// Empty for all.
    pub nodes: &'a [String],
    /// Added to every selector.
    pub scope: Matchers,
    /// `None` for every stored sample.
    pub step: Option<Duration>,
    /// False where the user has said how much the workloads can hold.
    pub needs_capacity: bool,
}

pub struct Store<'a> {
    client: Client,
    request: Request<'a>,
    fleet: Fleet,
    /// For each node.
    exporters: Vec<BTreeSet<String>>,
}

impl<'a> Store<'a> {
    pub fn open(client: Client, request: Request<'a>) -> Result<Self> {
        let (Request { from, to, scope, .. }, name) = (&request, client.name());
        let (times, period) =
            (seconds(*from)..=seconds(*to), format!("from {} to {}", from.wall(), to.wall()));
        let mut fleet = Fleet::find(&client, scope, &times)?.with_context(|| {
            format!("{name} has no {} of a pod's container {period}; see --from and --to", HELD[0])
        })?;
        fleet.nodes =
            fleet::choose(fleet.nodes, request.nodes).context(format!("{name}, {period}"))?;
        let exporters = fleet::exporters(&client, scope, &fleet.nodes, &times)?;
        Ok(Self { client, request, fleet, exporters })
    }

    /// Whether the containers' figures include their active cache.
    pub fn counts_cache(&self) -> bool {
        self.fleet.held != HELD[0]
    }

    /// The node's own figures are read only while it has containers, and for a page after. Its
    /// address may be another node's before and afterwards.
    fn page(&self, node: usize, page: &Page, had_rows: bool) -> Result<(Vec<Entry>, bool)> {
        let (Request { scope, needs_capacity, .. }, name) =
            (&self.request, &self.fleet.nodes[node]);
        let on_node = fleet::containers(scope).equal(self.fleet.node_label, name);
        let mut entries = containers::rows(page, scope, &on_node, self.fleet.held)?;
        let has_rows = !entries.is_empty();
        if has_rows || had_rows {
            let (label, exporters) = (self.fleet.node_label, &self.exporters[node]);
            let series =
                NodeSeries { scope, name, label, exporters, needs_capacity: *needs_capacity };
            entries.extend(series.readings(page)?);
        }
        entries.sort_by_key(Entry::time);
        Ok((entries, has_rows))
    }

    fn has_scraped(&self, after: Millis, until: Millis) -> Result<bool> {
        let (up, length) = (self.request.scope.named("up"), until.since(after).as_secs().max(1));
        let expression = format!("count(count_over_time({up}[{length}s]))");
        Ok(!self.client.query(&expression, seconds(until))?.is_empty())
    }
}

impl Past for Store<'_> {
    fn nodes(&self) -> &[String] {
        &self.fleet.nodes
    }

    fn period(&self) -> (Millis, Millis) {
        (self.request.from, self.request.to)
    }

    fn entries(&self, node: usize) -> Result<Box<dyn Iterator<Item = Result<Entry>> + '_>> {
        Ok(Box::new(Pages {
            store: self,
            node,
            read_until: self.request.from.minus(Duration::from_millis(1)),
            length: FIRST_PAGE,
            longest: LONGEST_PAGE,
            had_rows: false,
            entries: Vec::new().into_iter(),
        }))
    }

    /// A server that was down has no `up` for any target, where it had before.
    fn was_watching(&self, from: Millis, until: Millis) -> Result<bool> {
        let half = (until.since(from) / 4).min(LONGEST_SCRAPE_INTERVAL);
        let middle = from.plus(until.since(from).min(LONGEST_PAGE) / 2);
        Ok(self.has_scraped(middle.minus(half), middle.plus(half))?
            || !self.has_scraped(from.minus(LONGEST_SCRAPE_INTERVAL), from)?)
    }
}

struct Pages<'a> {
    store: &'a Store<'a>,
    node: usize,
    read_until: Millis,
    /// Of the next page.
    length: Duration,
    /// It falls when the server refuses a page for its size.
    longest: Duration,
    had_rows: bool,
    entries: std::vec::IntoIter<Entry>,
}

impl Pages<'_> {
    fn read_page(&mut self) -> Result<()> {
        let Store { client, request, .. } = self.store;
        let (after, until) = (self.read_until, self.read_until.plus(self.length).min(request.to));
        let page = Page { client, after, until, step: request.step };
        self.entries = Vec::new().into_iter();
        match self.store.page(self.node, &page, self.had_rows) {
            Ok((entries, has_rows)) => {
                let scale = ENTRIES_IN_A_PAGE as f64 / entries.len().max(1) as f64;
                self.length =
                    self.length.mul_f64(scale.min(2.0)).clamp(SHORTEST_PAGE, self.longest);
                (self.read_until, self.had_rows) = (until, has_rows);
                self.entries = entries.into_iter();
            }
            Err(error) if error.is::<TooLarge>() && self.length > SHORTEST_PAGE => {
                self.length = (self.length / 2).max(SHORTEST_PAGE);
                self.longest = self.length;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Iterator for Pages<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.entries.len() == 0 && self.read_until < self.store.request.to {
            if let Err(error) = self.read_page() {
                return Some(Err(error));
            }
        }
        self.entries.next().map(Ok)
    }
}
