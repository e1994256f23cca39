//! Chooses what each chart shows.

use std::{cmp::Reverse, collections::BTreeMap, ops::RangeInclusive, sync::Arc, time::Duration};

use super::{
    incident::IncidentView,
    svg::{self, Axis, Colour, Line, Shade, Unit},
};
use crate::{
    kinds::{Family, Kind},
    sample::{
        Workload,
        units::{Amount, Bytes},
    },
    snapshot::{CAUSES, Point, Warning},
    wording::printable,
};

/// How many workloads have a line. Up to half of the places go to those that moved most.
const WORKLOADS: usize = 6;

pub struct Figure {
    pub title: &'static str,
    pub explanation: &'static str,
    pub lines: Vec<Line>,
    /// What the tints behind the lines mean.
    pub shades: Vec<Shade>,
    /// SVG for a desk and for a phone. `None` if nothing was measured.
    pub drawings: Option<[String; 2]>,
}

pub fn figure(
    title: &'static str,
    explanation: &'static str,
    unit: Unit,
    axis: &Axis,
    mut lines: Vec<Line>,
) -> Figure {
    lines.retain(|line| !line.runs.is_empty());
    let drawings = (!lines.is_empty()).then(|| svg::draw(axis, unit, &lines));
    Figure { title, explanation, lines, shades: axis.shades(), drawings }
}

pub fn figures(view: &IncidentView) -> Vec<Figure> {
    let points = within(view, view.span());
    let forecast = |kind| forecast(view, points, kind);
    let (memory, pids) = (forecast(Kind::MemoryExhaustion), forecast(Kind::PidExhaustion));
    let stalls_at = memory.iter().chain(&pids).map(|(_, until)| *until).max();
    let axis = Axis::new(points, stalls_at, view.harm().map(|mark| mark.at));
    let projection = |forecast: Option<(&Point, Duration)>,
                      value: &dyn Fn(&Point) -> Option<f64>| {
        let (from, until) = forecast?;
        let name = format!("forecast made at {}", view.time(from.wall));
        let runs = vec![vec![(from.at, value(from)?), (until, 0.0)]];
        Some(Line { name, colour: Colour::ALARM, is_dashed: true, runs })
    };

    let headroom = |point: &Point| Some(point.headroom?.expected.0 as f64);
    let best_case = |point: &Point| Some(point.headroom?.best_case.0 as f64);
    let mut lines = vec![
        line("headroom", Colour::nth(0), points, headroom),
        line("best case, if the cache can go", Colour::FAINT, points, best_case),
    ];
    lines.extend(projection(memory, &headroom));
    let explanation = "Memory that can still be taken before workloads stall.";
    let mut figures = vec![figure("Headroom", explanation, Unit::Bytes, &axis, lines)];

    if warnings(view).any(|warning| warning.kind.known() == Some(Kind::PidExhaustion)) {
        let free = |point: &Point| point.free_pids.map(Amount::as_f64);
        let lines = [line("free process IDs", Colour::nth(0), points, free)];
        let lines = lines.into_iter().chain(projection(pids, &free)).collect();
        let explanation = "Each thread takes one. Near zero, nothing can start.";
        figures.insert(0, figure("Process IDs", explanation, Unit::Count, &axis, lines));
    }
    let is_culprit = |workload: &Workload| {
        warnings(view).any(|it| it.is_alarm() && it.culprit.as_deref() == Some(workload))
    };
    let explanation = "What the largest and the fastest-changing hold, without their cache.";
    figures.push(figure(
        "Memory by workload",
        explanation,
        Unit::Bytes,
        &axis,
        workloads(points, is_culprit),
    ));
    let explanation = "How many threads were stalled, on average. The causes overlap.";
    let stalls = figure("Stall time by cause", explanation, Unit::Count, &axis, stalls(points));
    // The chart that shows the trouble comes first.
    let is_no_shortage = |kind: Kind| !matches!(kind.family(), Family::Memory | Family::Pids);
    let leads =
        warnings(view).any(|it| it.is_alarm() && it.kind.known().is_some_and(is_no_shortage));
    figures.insert(if leads { 0 } else { figures.len() }, stalls);

    let all = &view.timeline.points;
    let length = |points: &[Arc<Point>]| Some(points.last()?.at - points.first()?.at);
    if length(all) > length(points).map(|length| length * 2) {
        let (axis, lines) =
            (Axis::new(all, None, None), vec![line("headroom", Colour::nth(0), all, headroom)]);
        figures.push(figure(
            "The longer view",
            "Headroom since the first sample.",
            Unit::Bytes,
            &axis,
            lines,
        ));
    }
    figures
}

fn within<'a>(view: &IncidentView<'a>, span: RangeInclusive<Duration>) -> &'a [Arc<Point>] {
    let points = &view.timeline.points;
    let start = points.partition_point(|point| point.at <= *span.start()).saturating_sub(1);
    &points[start..points.partition_point(|point| point.at <= *span.end()).max(start)]
}

fn warnings<'a>(view: &IncidentView<'a>) -> impl Iterator<Item = &'a Warning> {
    view.subject.into_iter().chain(view.incident.iter().filter_map(|mark| mark.warning()))
}

/// Where a forecast starts, and when it expects the stall: the one that stands now, or
/// else the first that anybody was told.
fn forecast<'a>(
    view: &IncidentView,
    points: &'a [Arc<Point>],
    kind: Kind,
) -> Option<(&'a Point, Duration)> {
    let left = |warning: &Warning| {
        warning
            .time_to_stall()
            .filter(|left| warning.kind.known() == Some(kind) && left.as_secs() > 0)
    };
    let standing =
        view.subject.filter(|_| view.is_live).and_then(left).map(|left| (view.end, left));
    let told = view
        .incident
        .iter()
        .find_map(|mark| Some((mark.at, left(mark.warning().filter(|it| it.is_alarm())?)?)));
    let (at, left) = standing.or(told)?;
    let from = points.iter().min_by_key(|point| point.at.abs_diff(at))?;
    Some((from, at.saturating_add(left)))
}

/// A line breaks where the value is unknown, and at a gap.
pub fn line(
    name: &str,
    colour: Colour,
    points: &[Arc<Point>],
    mut value: impl FnMut(&Point) -> Option<f64>,
) -> Line {
    let (mut runs, mut is_broken) = (Vec::<Vec<_>>::new(), true);
    for point in points {
        let value = value(point);
        match (value, runs.last_mut()) {
            (Some(value), Some(run)) if !is_broken && !point.follows_gap => {
                run.push((point.at, value))
            }
            (Some(value), _) => runs.push(vec![(point.at, value)]),
            (None, _) => {}
        }
        is_broken = value.is_none();
    }
    Line { name: printable(name), colour, is_dashed: false, runs }
}

pub fn workloads(points: &[Arc<Point>], is_culprit: impl Fn(&Workload) -> bool) -> Vec<Line> {
    let mut extremes = BTreeMap::<&str, (&Workload, Bytes, Bytes)>::new();
    for (workload, held) in points.iter().flat_map(|point| &point.held) {
        let (_, low, high) = extremes.entry(&workload.cgroup).or_insert((workload, *held, *held));
        (*low, *high) = (*held.min(low), *held.max(high));
    }
    let mut ranked: Vec<_> =
        extremes.into_values().filter(|(.., high)| *high > Bytes::ZERO).collect();
    ranked.sort_by_key(|&(workload, low, high)| Reverse((is_culprit(workload), high - low)));
    let has_moved = |&&(workload, low, high): &&(&Workload, Bytes, Bytes)| {
        is_culprit(workload) || high - low >= Bytes::NOISE
    };
    let movers = ranked.iter().take(WORKLOADS / 2).take_while(has_moved).count();
    ranked[movers..].sort_by_key(|&(.., high)| Reverse(high));

    let lines = ranked.iter().take(WORKLOADS).enumerate().map(|(index, &(workload, ..))| {
        let (name, colour) = match is_culprit(workload) {
            true => (format!("{workload} (culprit)"), Colour::ALARM),
            false => (workload.to_string(), Colour::nth(index)),
        };
        line(&name, colour, points, |point| {
            let found = point.held.iter().find(|(other, _)| other.cgroup == workload.cgroup);
            found.map(|(_, held)| held.0 as f64)
        })
    });
    lines.collect()
}

fn stalls(points: &[Arc<Point>]) -> Vec<Line> {
    let lines = CAUSES.iter().enumerate().map(|(cause, (_, name))| {
        let mut before = None::<(Duration, f64)>;
        line(name, Colour::nth(cause), points, |point| {
            let (last, total) = (before.take(), point.stalled[cause]?);
            before = Some((point.at, total));
            let (at, earlier) = last.filter(|_| !point.follows_gap)?;
            (point.at > at).then(|| (total - earlier) / (point.at - at).as_secs_f64())
        })
    });
    lines.collect()
}
