//! From samples to incidents, as one step that the agent and every replay share. The result
//! depends on nothing but the samples.

use crate::{
    detectors,
    history::History,
    incidents::{Event, Tracker},
    pools::{Levels, Pools},
    sample::Sample,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Engine {
    pub history: History,
    pub tracker: Tracker,
    /// As of the last sample.
    pub levels: Levels,
}

impl Engine {
    /// Returns how the incidents changed.
    pub fn step(&mut self, sample: &Sample) -> Vec<Event> {
        self.history.record(sample);
        let pools = Pools::of(&self.history);
        self.levels = pools.levels();
        self.tracker.update(detectors::detect(&pools), &pools, sample)
    }
}
