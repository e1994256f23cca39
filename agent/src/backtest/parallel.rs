//! Runs the nodes side by side, each with an engine of its own that lasts only for its turn.

use std::{
    cmp::Reverse,
    num::NonZero,
    sync::{
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use anyhow::{Context, Result};

use super::{
    chart::Chart,
    node::{Findings, NodeRun},
    report::Report,
    spans::between,
};
use crate::{
    sample::units::Bytes,
    sources::past::{self, Past, Step},
};

/// A node's charts take about 200 kB of a page.
const MOST_CHARTS: usize = 12;

/// Progress is told in steps of this share of a node.
const PROGRESS_STEP: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// What the workloads of each node can hold together, where the history is not to tell it.
    pub capacity: Option<Bytes>,
    pub threads: NonZero<usize>,
    pub has_charts: bool,
    /// It is told each further share of the whole work that is done.
    pub progress: &'a (dyn Fn(f64) + Sync),
}

/// The first node that fails ends the backtest, since a result without it would pass for the whole.
pub fn run(past: &dyn Past, settings: Settings) -> Result<Report> {
    let (next, has_failed, count) =
        (AtomicUsize::new(0), AtomicBool::new(false), past.nodes().len());
    let (mut nodes, mut charts) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let (send, results) = mpsc::sync_channel(0);
        for send in vec![send; settings.threads.get().min(count)] {
            let (next, has_failed) = (&next, &has_failed);
            let work = move || {
                let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                let mut turns = turns.take_while(|node| *node < count);
                turns
                    .try_for_each(|node| send.send(run_node(past, node, settings, has_failed)).ok())
            };
            thread::Builder::new().spawn_scoped(scope, work).context("cannot start a thread")?;
        }
        for result in results {
            let (findings, chart) = result.inspect_err(|_| has_failed.store(true, Relaxed))?;
            let chart = chart.filter(|_| findings.summary.capacity_bytes.is_some());
            charts.extend(
                chart.map(|it| (Reverse(trouble(&findings)), findings.summary.node.clone(), it)),
            );
            charts.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
            charts.truncate(MOST_CHARTS);
            nodes.push(findings);
        }
        anyhow::Ok(())
    })?;
    nodes.sort_by(|a, b| a.summary.node.cmp(&b.summary.node));
    let charts = charts.into_iter().map(|(_, node, chart)| (node, chart.finish())).collect();
    Ok(Report { charts, ..Report::of(nodes) })
}

fn run_node(
    past: &dyn Past,
    node: usize,
    settings: Settings,
    has_failed: &AtomicBool,
) -> Result<(Findings, Option<Chart>)> {
    let mut run = NodeRun::new(&past.nodes()[node], settings.has_charts);
    let ((start, end), mut told) = (past.period(), 0.0);
    let tell = |share: f64| (settings.progress)(share / past.nodes().len() as f64);
    past::play(past, node, settings.capacity, &mut |step| {
        if let Step::Sample(sample, _) = step {
            let done = between(start.wall(), sample.wall).div_duration_f64(end.since(start));
            if done >= told + PROGRESS_STEP {
                tell(done - std::mem::replace(&mut told, done));
            }
        }
        run.take(step);
        anyhow::ensure!(!has_failed.load(Relaxed), "another node has failed");
        Ok(())
    })?;
    tell(1.0 - told);
    Ok(run.finish())
}

/// Stalls, then warnings, and then the peak in thousandths of the memory.
fn trouble(Findings { summary, stalls, incidents, .. }: &Findings) -> (usize, usize, Option<u64>) {
    let peak = summary.peak_bytes.zip(summary.capacity_bytes).map(|(peak, all)| peak.share_of(all));
    (stalls.0.len(), incidents.0.len(), peak.map(|share| (share * 1000.0) as u64))
}
