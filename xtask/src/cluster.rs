//! `cargo xtask cluster`.

use std::path::PathBuf;

use anyhow::Result;
use foreshock_cluster::drills::{
    backtest, install, kubernetes,
    paging::{self, Senders, Stage},
};
use foreshock_lab::tools::{self, Arch};

use crate::dist;

#[derive(Default, clap::Args)]
pub struct Options {
    #[arg(default_value = "both")]
    drill: Drill,
    /// Use this binary, and build none
    #[arg(long, value_name = "BIN")]
    agent: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Drill {
    /// A pod leaks until the node stalls, with the alert rule, the push and --kubernetes on
    #[default]
    Both,
    /// The same, with the rule alone
    Rule,
    /// The same, with the push alone
    Push,
    /// The node dies before the warning is critical
    Silent,
    /// The plain manifest, the pod's confinement, two node pools, and uninstalling
    Install,
    /// The ledger, a cordon and a storm of rejected pods
    Kubernetes,
    /// A leak with no agent on the node, and then a backtest of what Prometheus scraped
    Backtest,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = std::path::absolute(options.agent.clone().map_or_else(tools::build_agent, Ok)?)?;
    if let Drill::Backtest = options.drill {
        return backtest::run(&binary);
    }
    let unpacked = dist::unpack(&dist::package(&binary, Arch::Amd64)?)?;
    let agent = unpacked.path().join("foreshock");
    let stage = |senders| Stage::set_up(&agent, senders, &[]);
    let leak = |senders| paging::run(stage(senders)?, senders, paging::leak);
    let with_api = || Stage::set_up(&agent, Senders::Both, &[kubernetes::FLAG]);
    match options.drill {
        Drill::Both => paging::run(with_api()?, Senders::Both, kubernetes::watch_leak),
        Drill::Rule => leak(Senders::Rule),
        Drill::Push => leak(Senders::Push),
        Drill::Silent => paging::run_silent(stage(Senders::Both)?),
        Drill::Install => install::run(&agent),
        Drill::Backtest => unreachable!("it installs nothing, and has returned"),
        Drill::Kubernetes => kubernetes::run(&with_api()?),
    }
}
