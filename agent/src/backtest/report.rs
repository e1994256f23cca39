//! All that a backtest found. It is what `--json` prints.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    incidents::Incident,
    node::{Findings, NodeSummary, WarningEntry},
    spans::{Span, between},
    stalls::{Sign, Stall},
};
use crate::{
    sample::units::{WallTime, two_decimals},
    snapshot::Point,
};

const SECONDS_A_DAY: f64 = 86_400.0;

#[derive(Default, Serialize)]
pub struct Report {
    pub samples: u64,
    pub first_sample_at: Option<WallTime>,
    pub last_sample_at: Option<WallTime>,
    pub node_days: f64,
    pub scores: Scores,
    pub stalls: Vec<Stall>,
    pub incidents: Vec<Incident>,
    pub warnings: Vec<WarningEntry>,
    pub nodes: Vec<NodeSummary>,
    /// Nodes that were left out, because nothing tells how much memory they have.
    pub nodes_without_capacity: Vec<String>,
    /// What this history cannot show, in sentences.
    pub limits: Vec<String>,
    /// For the nodes that had most trouble, the worst first.
    #[serde(skip)]
    pub charts: Vec<(String, Vec<Arc<Point>>)>,
    #[serde(skip)]
    pub engine_time: Duration,
}

#[derive(Default, Serialize)]
pub struct Scores {
    /// Each time that a warning became critical.
    pub pages: Score,
    /// Each incident of `warning` or above.
    pub warnings: Score,
    pub node_mixin: Score,
}

#[derive(Default, Serialize)]
pub struct Score {
    pub alerts: usize,
    /// `None` if the samples cover no time.
    pub per_node_week: Option<f64>,
    pub without_stall: usize,
    /// How many stalls it told of before they began.
    pub stalls_ahead: usize,
    pub median_lead_seconds: Option<u64>,
}

impl Score {
    fn count(&mut self, alerts: impl Iterator<Item = Span>, stalls: &[Stall]) {
        for alert in alerts {
            self.alerts += 1;
            self.without_stall +=
                usize::from(!stalls.iter().any(|it| alert.touches(it.at, it.until)));
        }
    }

    fn finish(&mut self, leads: impl Iterator<Item = u64>, node_days: f64) {
        let mut leads: Vec<_> = leads.collect();
        leads.sort_unstable();
        self.stalls_ahead = leads.len();
        self.median_lead_seconds = leads.get(leads.len().saturating_sub(1) / 2).copied();
        let weeks = Some(node_days / 7.0).filter(|weeks| *weeks > 0.0);
        self.per_node_week = weeks.map(|weeks| two_decimals(self.alerts as f64 / weeks));
    }
}

impl Report {
    /// `nodes` are in the order of their names.
    pub(super) fn of(mut nodes: Vec<Findings>) -> Self {
        let mut report = Self::default();
        nodes.retain(|node| node.summary.samples > 0);
        let unknown = nodes.extract_if(.., |node| node.summary.capacity_bytes.is_none());
        report.nodes_without_capacity = unknown.map(|node| node.summary.node).collect();
        drop_shared_silences(&mut nodes);
        nodes.into_iter().for_each(|node| report.add(node));

        let Self { scores, stalls, incidents, warnings, nodes, .. } = &mut report;
        stalls.sort_by_key(|stall| stall.at);
        incidents.sort_by_key(|incident| incident.at);
        warnings.sort_by_key(|entry| entry.at);
        let days = nodes.iter().map(|node| node.seconds).sum::<u64>() as f64 / SECONDS_A_DAY;
        scores.pages.finish(stalls.iter().filter_map(|it| it.page_lead_seconds), days);
        scores.warnings.finish(stalls.iter().filter_map(|it| it.warning_lead_seconds), days);
        scores.node_mixin.finish(stalls.iter().filter_map(|it| it.node_mixin_lead_seconds), days);
        report.node_days = two_decimals(days);
        report.first_sample_at = report.nodes.iter().filter_map(|node| node.first_sample_at).min();
        report.last_sample_at = report.nodes.iter().filter_map(|node| node.last_sample_at).max();
        report
    }

    fn add(
        &mut self,
        Findings { summary, warnings, incidents, stalls, mixin, engine_time }: Findings,
    ) {
        let (mut incidents, stalls) = (incidents.0, stalls.0);
        incidents.iter_mut().for_each(|incident| incident.set_against(&stalls));
        self.scores.pages.count(incidents.iter().flat_map(|it| it.pages.iter().copied()), &stalls);
        self.scores.warnings.count(incidents.iter().map(Incident::span), &stalls);
        self.scores.node_mixin.count(mixin.firings.into_iter(), &stalls);
        self.samples += summary.samples;
        self.engine_time += engine_time;
        self.nodes.push(summary);
        self.warnings.extend(warnings);
        self.incidents.extend(incidents);
        self.stalls.extend(stalls);
    }
}

/// When all of several nodes are silent at once, it is the monitoring that is down.
fn drop_shared_silences(nodes: &mut [Findings]) {
    let is_shared = |stall: &Stall| {
        let middle = WallTime(stall.at.0 + between(stall.at, stall.until).as_secs() / 2);
        let existing = nodes.iter().filter(|Findings { summary, .. }| {
            (summary.first_sample_at..=summary.last_sample_at).contains(&Some(middle))
        });
        let covers =
            |it: &Stall| it.signs.contains(&Sign::Silent) && (it.at..=it.until).contains(&middle);
        stall.signs == [Sign::Silent]
            && existing.clone().count() > 1
            && existing.clone().all(|node| node.stalls.0.iter().any(covers))
    };
    let kept: Vec<Vec<_>> = nodes
        .iter()
        .map(|node| node.stalls.0.iter().filter(|stall| !is_shared(stall)).cloned().collect())
        .collect();
    nodes.iter_mut().zip(kept).for_each(|(node, stalls)| node.stalls.0 = stalls);
}
