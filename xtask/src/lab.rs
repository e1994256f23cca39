//! `cargo xtask lab`.

use std::time::Duration;

use anyhow::{Result, ensure};
use foreshock_lab::{
    catalogue, drills, judge,
    machine::Setup,
    tools::{self, Binaries},
    truth,
};
use xshell::cmd;

#[derive(clap::Args)]
pub struct Options {
    /// A scenario's name, `truth` for the probes' accuracy, or a drill of the recorder:
    /// `reset` or `frozen-recorder`
    scenario: String,
    /// 6.1, 6.12, 5.10 (cgroup v1), hybrid, or legacy (v1, no PSI, no eBPF)
    #[arg(long, default_value = "6.1", value_parser = Setup::find)]
    on: Setup,
    /// Varies the scenario's sizes and rates
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(options: &Options) -> Result<()> {
    match options.scenario.as_str() {
        "truth" => {
            ensure!(truth::run(options.on, &binaries()?)?, "the agent is off the truth");
            Ok(())
        }
        "reset" => drills::reset(options.on, options.seed, &binaries()?),
        "frozen-recorder" => drills::frozen_recorder(options.on, &binaries()?),
        _ => scenario(options),
    }
}

fn scenario(options: &Options) -> Result<()> {
    catalogue::find(&options.scenario, options.seed)?;
    let verdict = judge::run(
        &options.scenario,
        options.on,
        options.seed,
        Duration::from_secs(60),
        &binaries()?,
    )?;
    println!("{verdict}");
    ensure!(verdict.misses.is_empty(), "{} was missed", options.scenario);
    Ok(())
}

fn binaries() -> Result<Binaries> {
    let shell = tools::shell()?;
    cmd!(shell, "cargo build --quiet --locked --package xtask --package foreshock-lab --bin guest")
        .quiet()
        .run()?;
    Ok(Binaries { agent: tools::build_agent()?, guest: tools::target().join("debug/guest") })
}
