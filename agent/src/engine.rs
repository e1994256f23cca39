//! From samples to warnings. The result depends on nothing but the samples.

use minicbor::{Decode, Encode};

use crate::{
    detectors,
    history::History,
    incidents::{Event, Tracker},
    sample::Sample,
};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Engine {
    #[n(0)]
    pub history: History,
    #[n(1)]
    pub tracker: Tracker,
}

impl Engine {
    /// Returns how the warnings changed.
    pub fn step(&mut self, sample: &Sample) -> Vec<Event> {
        self.history.record(sample);
        let mut events =
            self.tracker.update(detectors::detect(&self.history), sample.at, sample.wall);
        if let Some(kubernetes) = &sample.kubernetes {
            self.tracker.describe_culprits(&mut events, kubernetes);
        }
        events
    }
}
