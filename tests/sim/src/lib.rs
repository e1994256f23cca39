//! A model of a node, for the sizes and time scales that no guest can show.
//!
//! It is this project's own idea of how a kernel behaves: reclaim takes cold cache
//! first, and the node stalls when only hot cache is left.

pub mod healthy;
mod node;
pub mod script;

use foreshock::{
    detectors::Severity,
    engine::Engine,
    incidents::Change,
    snapshot::{Event, Warning},
};
pub use node::{GIB, Node, Pod};

/// Times are seconds since the node booted.
#[derive(Debug, Default)]
pub struct Run {
    pub onset: Option<u64>,
    pub events: Vec<(u64, Event)>,
    /// Each second at which a stall was forecast, and the second that it was forecast for.
    pub forecasts: Vec<(u64, u64)>,
}

impl Run {
    /// Samples the node every `step` seconds, until `end` or a minute into a stall.
    pub fn of(mut node: Node, step: u64, end: u64) -> Self {
        let (mut run, mut engine) = (Self::default(), Engine::default());
        for second in (step..=end).step_by(step as usize) {
            let events = engine.step(&node.advance(second));
            run.events.extend(events.iter().map(|event| (second, Event::of(event))));
            let forecast =
                engine.tracker.incidents.iter().find_map(|it| it.finding.as_ref()?.time_to_stall());
            run.forecasts.extend(forecast.map(|left| (second, second + left.as_secs())));
            if node.is_stalled() && second >= *run.onset.get_or_insert(second) + 60 {
                break;
            }
        }
        run
    }

    /// When a warning first reached `severity` or more, and what it said.
    pub fn first(&self, severity: Severity) -> Option<(u64, &Warning)> {
        let warnings = self.events.iter().map(|(second, event)| (*second, &event.warning));
        warnings.into_iter().find(|(_, warning)| warning.severity >= severity)
    }

    /// One line for each event.
    pub fn timeline(&self) -> String {
        let line = |(second, Event { change, warning }): &(u64, Event)| {
            format!("{second} {change:?} {} {}\n", warning.severity, warning.summary)
        };
        self.events.iter().map(line).collect()
    }

    /// How often a warning above `info` was raised or rose.
    pub fn notifications(&self) -> usize {
        let rises = |event: &Event| matches!(event.change, Change::Raised | Change::Escalated);
        self.events
            .iter()
            .filter(|(_, event)| rises(event) && event.warning.severity > Severity::Info)
            .count()
    }
}
