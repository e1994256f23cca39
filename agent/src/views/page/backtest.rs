//! The page of `foreshock backtest --output`.

use askama::Template;

use super::{
    charts::{Figure, figure, line, workloads},
    svg::{Axis, Colour, Line, Unit},
};
use crate::{
    backtest::Report,
    sample::Workload,
    snapshot::Point,
    views::{
        backtest::{self as words, SCORE_COLUMNS, SCORE_LEGEND},
        verdict::State,
    },
    wording::printable,
};

#[derive(Template)]
#[template(path = "backtest.html")]
struct Page<'a> {
    report: &'a Report,
    state: State,
    /// Each charted node's name and charts.
    nodes: Vec<(String, [Figure; 2])>,
}

pub fn render(report: &Report) -> anyhow::Result<String> {
    let state = match (report.stalls.is_empty(), report.incidents.is_empty()) {
        (false, _) => State::Critical,
        (true, false) => State::Warning,
        (true, true) => State::Healthy,
    };
    let nodes =
        report.charts.iter().map(|(node, points)| (printable(node), figures(report, node, points)));
    Ok(Page { report, state, nodes: nodes.collect() }.render()?)
}

fn figures(report: &Report, node: &str, points: &[std::sync::Arc<Point>]) -> [Figure; 2] {
    let axis = Axis::new(points, None, None);
    let capacity = |point: &Point| Some(point.headroom?.capacity.0 as f64);
    let taken = |point: &Point| point.headroom.map(|it| (it.capacity - it.expected).0 as f64);
    let top = points.iter().filter_map(|point| capacity(point)).fold(0.0, f64::max);
    let stalls = report.stalls.iter().filter(|stall| stall.node == node).filter_map(|stall| {
        let (start, end) = (points.first()?, points.last()?);
        let since_start = std::time::Duration::from_secs(stall.at.0.saturating_sub(start.wall.0));
        let at = (start.at + since_start).min(end.at);
        Some(vec![(at, 0.0), (at, top)])
    });
    let lines = vec![
        line("in use", Colour::nth(0), points, taken),
        line("capacity", Colour::FAINT, points, capacity),
        Line {
            name: "stall".into(),
            colour: Colour::nth(3),
            is_dashed: false,
            runs: stalls.collect(),
        },
    ];
    let is_culprit = |workload: &Workload| {
        report.incidents.iter().any(|it| it.node == node && it.culprit.as_deref() == Some(workload))
    };
    let explanation = "Each point is the highest use in its stretch of time.";
    let by_workload = "What the largest and the culprits held at those moments.";
    [
        figure("Memory", explanation, Unit::Bytes, &axis, lines),
        figure(
            "Memory by workload",
            by_workload,
            Unit::Bytes,
            &axis,
            workloads(points, is_culprit),
        ),
    ]
}
