//! Turns findings, which come and go with every sample, into incidents that are stable for people.

mod incident;
mod present;
mod tracker;

pub use incident::{Change, Event, Incident};
pub use present::{CulpritState, Present};
pub use tracker::Tracker;
