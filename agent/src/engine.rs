//! From samples to warnings. The result depends on nothing but the samples.

use crate::{
    detectors,
    history::History,
    incidents::{Event, Tracker},
    sample::Sample,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Engine {
    pub history: History,
    pub tracker: Tracker,
}

impl Engine {
    /// Returns how the warnings changed.
    pub fn step(&mut self, sample: &Sample) -> Vec<Event> {
        self.history.record(sample);
        self.tracker.update(detectors::detect(&self.history), sample.at, sample.wall)
    }
}
