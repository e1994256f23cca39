//! Draws lines over time. No name goes into a drawing: the legend is the template's.

use std::{fmt, ops::Range, sync::Arc, time::Duration};

use plotters::{
    coord::combinators::BindKeyPoints,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use crate::{
    detectors::Severity,
    sample::units::{Bytes, WallTime},
    snapshot::Point,
};

/// Width and height. Text scales with a drawing, so a phone gets one of its own.
const SIZES: [(u32, u32); 2] = [(900, 210), (340, 190)];

/// The style sheet finds these by their value, and gives them the theme's colours.
const GRID: RGBColor = RGBColor(0xDD, 0xDD, 0xDD);
const INK: RGBColor = RGBColor(0x55, 0x55, 0x55);

/// Each reads on white and on near-black.
#[derive(Clone, Copy, PartialEq)]
pub struct Colour(RGBColor);

impl Colour {
    pub const ALARM: Self = Self(RGBColor(0xE5, 0x48, 0x4D));
    pub const FAINT: Self = Self(RGBColor(0x93, 0xA1, 0xB3));
    const CAUTION: Self = Self(RGBColor(0xF0, 0xA8, 0x1A));

    pub fn nth(index: usize) -> Self {
        const PALETTE: [u32; 6] = [0x2F81F7, 0x12A594, 0xC98500, 0xA371F7, 0x6E9F18, 0x8B7B6B];
        let [_, red, green, blue] = PALETTE[index % PALETTE.len()].to_be_bytes();
        Self(RGBColor(red, green, blue))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RGBColor(red, green, blue) = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

/// A tint behind the lines, and what it means.
pub type Shade = (&'static str, Colour);

const WARNING: Shade = ("warning", Colour::CAUTION);
const CRITICAL: Shade = ("critical", Colour::ALARM);
const GAP: Shade = ("no samples", Colour::FAINT);

pub struct Line {
    pub name: String,
    pub colour: Colour,
    pub is_dashed: bool,
    /// The stretches in which it is known.
    pub runs: Vec<Vec<(Duration, f64)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Bytes,
    Count,
}

/// The time axis, and what lies behind the lines.
pub struct Axis<'a> {
    points: &'a [Arc<Point>],
    span: Range<i64>,
    harm: Option<Duration>,
}

fn millis(at: Duration) -> i64 {
    at.as_millis().try_into().unwrap_or(i64::MAX)
}

impl<'a> Axis<'a> {
    /// It reaches on to a forecast stall, by at most as far as it reaches back.
    pub fn new(
        points: &'a [Arc<Point>],
        stalls_at: Option<Duration>,
        harm: Option<Duration>,
    ) -> Self {
        let [start, end] =
            [points.first(), points.last()].map(|it| it.map_or(0, |it| millis(it.at)));
        let end = end.max(stalls_at.map_or(0, millis).min(end + (end - start)));
        Self { points, span: start.min(end - 10_000)..end, harm }
    }

    fn wall(&self, at: i64) -> WallTime {
        let before = self.points.partition_point(|point| millis(point.at) <= at).saturating_sub(1);
        self.points.get(before).map_or(WallTime(0), |point| {
            let seconds = (at - millis(point.at) + 500).div_euclid(1000);
            WallTime(point.wall.0.saturating_add_signed(seconds))
        })
    }

    /// Round times, and the seconds between them.
    fn ticks(&self, most: i64) -> (Vec<i64>, i64) {
        const STEPS: [i64; 14] =
            [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];
        let least = (self.span.end - self.span.start) / 1000 / most + 1;
        let step =
            STEPS.into_iter().find(|&step| step >= least).unwrap_or((least / 86_400 + 1) * 86_400);
        let last = self
            .points
            .last()
            .map_or(0, |it| millis(it.at) - (it.wall.0 % step as u64) as i64 * 1000);
        let first = self.span.start + (last - self.span.start).rem_euclid(step * 1000);
        ((first..=self.span.end).step_by(step as usize * 1000).collect(), step)
    }

    /// Where a warning was open, or samples are missing.
    fn bands(&self) -> Vec<(Range<i64>, Shade)> {
        let mut bands = Vec::<(Range<i64>, _)>::new();
        for [from, to] in self.points.array_windows() {
            let shade = match from.severity {
                _ if to.follows_gap => GAP,
                Some(Severity::Critical) => CRITICAL,
                Some(Severity::Warning) => WARNING,
                _ => continue,
            };
            match bands.last_mut() {
                Some((span, same)) if *same == shade && span.end == millis(from.at) => {
                    span.end = millis(to.at)
                }
                _ => bands.push((millis(from.at)..millis(to.at), shade)),
            }
        }
        bands
    }

    pub fn shades(&self) -> Vec<Shade> {
        let bands = self.bands();
        let is_used = |shade: &Shade| bands.iter().any(|(_, used)| used == shade);
        [WARNING, CRITICAL, GAP].into_iter().filter(is_used).collect()
    }
}

pub fn draw(axis: &Axis, unit: Unit, lines: &[Line]) -> [String; 2] {
    SIZES.map(|size| {
        let mut svg = String::new();
        plot(SVGBackend::with_string(&mut svg, size), axis, unit, lines)
            .expect("a string takes any drawing");
        svg
    })
}

/// A round step of which at most four reach `highest`.
fn value_step(unit: Unit, highest: f64) -> f64 {
    let least = highest / 4.0;
    match unit {
        Unit::Bytes => least.max(Bytes::mib(1).0 as f64).log2().ceil().exp2(),
        Unit::Count => {
            let decade = 10f64.powf(least.max(0.25).log10().floor());
            let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|step| step * decade);
            steps.find(|step| *step >= least.max(0.25)).unwrap_or(decade)
        }
    }
}

fn plot(
    backend: SVGBackend,
    axis: &Axis,
    unit: Unit,
    lines: &[Line],
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    // Only whole numbers can have ticks of one's choosing, so a step is this many.
    const STEP: i64 = 1000;
    let values = lines.iter().flat_map(|line| line.runs.iter().flatten()).map(|(_, value)| *value);
    let highest = values.fold(0.0, f64::max);
    let step = value_step(unit, highest);
    let top = ((highest / step * 1.06 * STEP as f64) as i64).max(2 * STEP);
    let (width, _) = backend.get_size();
    let (ticks, tick_seconds) = axis.ticks(if width > 500 { 9 } else { 4 });

    let area = backend.into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(18)
        .margin_right(26)
        .x_label_area_size(24)
        .y_label_area_size(60)
        .build_cartesian_2d(
            axis.span.clone().with_key_points(ticks),
            (0..top).with_key_points((0..=top).step_by(STEP as usize).collect()),
        )?;
    let font = ("sans-serif", 14).into_font().color(&INK);
    chart
        .configure_mesh()
        .disable_x_mesh()
        .bold_line_style(GRID)
        .light_line_style(TRANSPARENT)
        .axis_style(GRID)
        .label_style(font.clone())
        .x_label_formatter(&|&at| match (axis.wall(at), tick_seconds) {
            (wall, ..60) => wall.clock(),
            (wall, ..86_400) => wall.clock()[..5].to_owned(),
            (wall, _) => wall.date()[5..].to_owned(),
        })
        .y_label_formatter(&|&value| match ((value / STEP) as f64 * step, unit) {
            (value, Unit::Bytes) if value > 0.0 => Bytes(value as u64).to_string(),
            (value, _) => value.to_string(),
        })
        .draw()?;

    let band = |(span, (_, colour)): (Range<i64>, Shade)| {
        Rectangle::new([(span.start, 0), (span.end, top)], colour.0.mix(0.18).filled())
    };
    chart.draw_series(axis.bands().into_iter().map(band))?;
    if let Some(at) = axis.harm.map(millis).filter(|at| axis.span.contains(at)) {
        chart.draw_series([PathElement::new([(at, 0), (at, top)], INK)])?;
        let label =
            Text::new("first harm", (0, -2), font.pos(Pos::new(HPos::Center, VPos::Bottom)));
        chart.draw_series([EmptyElement::at((at, top)) + label])?;
    }
    // The first line matters most, so only a forecast lies on top of it.
    let (dashed, solid): (Vec<_>, Vec<_>) = lines.iter().rev().partition(|line| line.is_dashed);
    for line in solid.into_iter().chain(dashed) {
        let style = line.colour.0.stroke_width(2);
        for run in &line.runs {
            let mut run: Vec<_> = run
                .iter()
                .map(|&(at, value)| (millis(at), (value / step * STEP as f64) as i64))
                .collect();
            match &mut run[..] {
                [only] => chart.draw_series([Circle::new(*only, 1, style.filled())])?,
                [from, to] if line.is_dashed => {
                    // A distant stall lies beyond the edge.
                    let shown = ((axis.span.end - from.0) as f64 / (to.0 - from.0) as f64).min(1.0);
                    *to =
                        (to.0.min(axis.span.end), from.1 + ((to.1 - from.1) as f64 * shown) as i64);
                    chart.draw_series(DashedLineSeries::new(run, 6, 4, style))?
                }
                _ => chart.draw_series(LineSeries::new(run, style))?,
            };
        }
    }
    area.present()
}
