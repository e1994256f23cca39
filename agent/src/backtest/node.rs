//! The backtest of one node.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{
    chart::Chart,
    incidents::Incidents,
    spans::{self, HIGH_USE, MixinRule, between},
    stalls::{Sign, Stalls},
};
use crate::{
    engine::Engine,
    incidents::Change,
    sample::{
        Sample,
        units::{Bytes, WallTime},
    },
    snapshot::{Event, Warning},
    sources::past::{Health, Step},
};

/// An entry of `warnings` in `replay`, with its node.
#[derive(Serialize)]
pub struct WarningEntry {
    pub node: String,
    /// How many of the node's samples came before.
    pub sample: u64,
    pub at: WallTime,
    pub change: Change,
    #[serde(flatten)]
    pub warning: Warning,
}

#[derive(Default, Serialize)]
pub struct NodeSummary {
    pub node: String,
    pub samples: u64,
    pub first_sample_at: Option<WallTime>,
    pub last_sample_at: Option<WallTime>,
    /// The time that its samples cover, without the long gaps.
    pub seconds: u64,
    /// As of its last sample. `None` if the history never told it.
    pub capacity_bytes: Option<Bytes>,
    /// The most that its workloads and the node itself held together.
    pub peak_bytes: Option<Bytes>,
}

#[derive(Default)]
pub struct Findings {
    pub summary: NodeSummary,
    pub warnings: Vec<WarningEntry>,
    pub incidents: Incidents,
    pub stalls: Stalls,
    pub mixin: MixinRule,
    pub engine_time: Duration,
}

pub struct NodeRun {
    engine: Engine,
    findings: Findings,
    chart: Option<Chart>,
    /// The share of the memory that was not available at the last sample.
    used: Option<f64>,
    follows_gap: bool,
}

impl NodeRun {
    pub fn new(node: &str, has_chart: bool) -> Self {
        let summary = NodeSummary { node: node.to_owned(), ..NodeSummary::default() };
        let findings = Findings { summary, ..Findings::default() };
        let chart = has_chart.then(Chart::new);
        Self { engine: Engine::default(), findings, chart, used: None, follows_gap: false }
    }

    pub fn take(&mut self, step: Step) {
        match step {
            Step::Sample(sample, health) => self.sample(sample, &health),
            Step::Silent { from, until } => {
                // A node that never comes back has usually been removed on purpose.
                if until.is_some() || self.used > Some(HIGH_USE) {
                    // It answered at `from`, so a warning of that sample came ahead.
                    let at = WallTime(from.0 + 1);
                    self.stall(Sign::Silent, at, until.unwrap_or(at));
                }
                self.interrupt();
            }
            Step::Unwatched => self.interrupt(),
            Step::Rebooted(at) => {
                self.engine = Engine::default();
                self.findings.incidents.end_at_reboot(at);
                self.interrupt();
            }
            Step::NotReady(at) => self.stall(Sign::NotReady, at, at),
        }
    }

    fn interrupt(&mut self) {
        self.follows_gap = true;
        self.findings
            .mixin
            .evaluate(self.findings.summary.last_sample_at.unwrap_or_default(), None);
    }

    fn stall(&mut self, sign: Sign, at: WallTime, until: WallTime) {
        self.findings.stalls.note(&self.findings.summary.node, sign, (at, until), self.used);
    }

    fn sample(&mut self, sample: &Sample, health: &Health) {
        let Findings { summary, warnings, incidents, mixin, engine_time, .. } = &mut self.findings;
        let (started, at) = (Instant::now(), sample.wall);
        let events = self.engine.step(sample);
        *engine_time += started.elapsed();
        for event in events.iter().map(Event::of) {
            incidents.note(&summary.node, &event, sample);
            let (node, Event { change, warning }) = (summary.node.clone(), event);
            warnings.push(WarningEntry { node, sample: summary.samples, at, change, warning });
        }

        let follows_gap = std::mem::take(&mut self.follows_gap);
        let before = summary.last_sample_at.replace(at).filter(|_| !follows_gap);
        summary.seconds += before.map_or(0, |before| between(before, at).as_secs());
        summary.samples += 1;
        summary.first_sample_at.get_or_insert(at);
        summary.capacity_bytes = sample.memory.map(|memory| memory.total);
        summary.peak_bytes = summary.peak_bytes.max(sample.memory.map(|it| it.breakdown.held()));
        self.chart.iter_mut().for_each(|chart| chart.record(sample, &self.engine, follows_gap));

        let memory = summary.capacity_bytes.zip(health.available);
        self.used = memory.map(|(total, available)| (total - available).share_of(total));
        mixin.evaluate(at, self.used);
        if let Some(sign) = self.used.and_then(|used| Sign::of(health, used)) {
            self.stall(sign, at, at);
        }
    }

    pub fn finish(mut self) -> (Findings, Option<Chart>) {
        let Findings { incidents, stalls, mixin, .. } = &mut self.findings;
        for stall in &mut stalls.0 {
            let lead = |spans: &mut dyn Iterator<Item = _>| spans::lead(spans, stall.at);
            let leads = [
                lead(&mut incidents.0.iter().map(|incident| incident.span())),
                lead(&mut incidents.0.iter().flat_map(|incident| incident.pages.iter().copied())),
                lead(&mut mixin.firings.iter().copied()),
            ];
            [stall.warning_lead_seconds, stall.page_lead_seconds, stall.node_mixin_lead_seconds] =
                leads.map(|lead| lead.map(|lead| lead.as_secs()));
        }
        (self.findings, self.chart)
    }
}
