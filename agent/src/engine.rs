//! From samples to incidents, as one step that the agent and every replay share. The result
//! depends on nothing but the samples.

use crate::{
    detectors::{self, Severity},
    history::History,
    incidents::{Event, Tracker},
    pools::{LONG_WINDOW_PERIOD, Levels, Pools},
    sample::{Sample, units::Uptime},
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
        let period = |at: Uptime| at.as_secs() / LONG_WINDOW_PERIOD.as_secs();
        let looks_far = period(sample.at) != period(self.history.at)
            || self.tracker.incidents.iter().any(|incident| incident.severity > Severity::Info);
        self.history.record(sample);
        let pools = Pools::of(&self.history, looks_far);
        self.levels = pools.levels();
        self.tracker.update(detectors::detect(&pools), &pools, sample)
    }
}
