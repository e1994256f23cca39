//! Asks Prometheus, or a server with its API: Thanos, Mimir or VictoriaMetrics.

mod answer;
mod client;
mod selector;

pub use answer::{Labels, Series, TooLarge};
pub use client::{Access, Client};
pub use selector::Matchers;
