//! `cargo xtask test`: the tests that plain `cargo test` has to leave out as well.

use anyhow::Result;
use foreshock_lab::tools::{self, Arch};
use xshell::cmd;

use crate::{cluster, dist};

/// Tests that take minutes each.
const SLOW: [&str; 2] = ["ten_thousand", "the_alert_resolves"];

/// It needs both cores to keep its time.
const TRUTH: &str = "ground_truth";

#[derive(clap::Args)]
pub struct Options {
    /// Also run the few tests that take minutes each
    #[arg(long)]
    slow: bool,
}

pub fn run(options: &Options) -> Result<()> {
    crate::ebpf::build(true)?;
    let shell = tools::shell()?;
    let test = || cmd!(shell, "cargo test --locked --workspace");
    // Most of them wait for the agent's next sample.
    test().args(["--", "--test-threads=4"]).run()?;

    // From here on, the agent is the packaged one, from outside the checkout.
    let unpacked = dist::unpack(&dist::package(&tools::build_agent()?, Arch::NATIVE)?)?;
    shell.set_var("LAB_AGENT", unpacked.path().join("foreshock"));
    let skipped: Vec<_> =
        SLOW.into_iter().filter(|_| !options.slow).flat_map(|name| ["--skip", name]).collect();
    let ignored = |target| test().args(["--test", target, "--", "--ignored"]).args(&skipped);
    ignored("blackbox").arg("--test-threads=4").run()?;
    ignored("deploy").run()?;

    // Only the test's own binary runs as root, not cargo.
    let runner = if tools::is_root() { "env" } else { "sudo --preserve-env=LAB_AGENT" };
    let as_root = format!("target.'cfg(all())'.runner='{runner}'");
    let kernel = ["--config", &as_root, "--test", "kernel", "--", "--ignored", "--test-threads=1"];
    test().args(kernel).run()?;

    ignored("guests").args(["--nocapture", "--test-threads=3", "--skip", TRUTH]).run()?;
    ignored("guests").args(["--nocapture", TRUTH]).run()?;
    cluster::run(&cluster::Options::default())?;
    if options.slow {
        foreshock_cluster::drills::backtest::run(&unpacked.path().join("foreshock"))?;
    }
    Ok(())
}
