//! The history in Prometheus, from the series that a default kube-prometheus-stack keeps:
//! cAdvisor's for the containers, node_exporter's for the node, and kube-state-metrics's for the rest.

mod containers;
mod fleet;
mod node;
mod page;
mod store;

pub use store::{Request, Store};
