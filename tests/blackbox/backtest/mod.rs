//! `foreshock backtest`, on generated histories.

mod files;
mod openmetrics;
mod prometheus;
mod results;
mod servers;
mod trace;
