//! The ways in which a snapshot leaves the agent.

pub(crate) mod alertmanager;
pub mod download;
pub mod http;
pub(crate) mod kubernetes;
pub mod log;
pub mod metrics;
pub mod replay_log;
