//! Runs the binary on hand-made host trees, and talks to it as users do.

mod agent;
mod alertmanager;
mod architecture;
mod backtest;
mod browser;
mod cli;
mod command;
mod doctor;
mod estimates;
mod fuzz;
mod hardening;
mod host;
mod kubernetes;
mod layouts;
mod oddities;
mod on_call;
mod prometheus;
mod reader;
mod recording;
mod relay;
mod sources;
mod terminal;
mod traces;
mod workloads;

const FORESHOCK: &str = env!("CARGO_BIN_EXE_foreshock");
