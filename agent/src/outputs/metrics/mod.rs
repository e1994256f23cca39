//! `/metrics`: the snapshot in Prometheus's text format.

mod families;
mod kubernetes;
mod scrape;

pub use scrape::{CONTENT_TYPE, render};
