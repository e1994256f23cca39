//! `cargo xtask`: everything that takes more than one cargo command.

mod bench;
mod cluster;
mod dist;
mod ebpf;
mod lab;
mod test;

use anyhow::Result;
use clap::Parser;
use foreshock_lab::tools;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the agent and run it as root
    Run {
        /// Flags for `foreshock run`
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    /// Fetch the tools and run the tests, on real kernels and a real kubelet too
    Test(test::Options),
    /// Rebuild the checked-in probe object
    Ebpf {
        /// Fail if the object differs from its source, and change nothing
        #[arg(long)]
        check: bool,
    },
    /// Run a scenario in a QEMU guest and judge the agent from outside
    Lab(lab::Options),
    /// Install the chart on a real kubelet, and see what reaches the pager
    Cluster(cluster::Options),
    /// Build the static binaries and the images, into target/dist
    Dist(dist::Options),
    /// Write the plain manifest from the chart
    Manifest,
    /// Measure what the agent costs, beside its peers
    Bench(bench::Options),
    #[command(hide = true, subcommand)]
    BenchLoad(bench::Load),
}

fn main() -> std::process::ExitCode {
    let result = match Task::parse() {
        Task::Run { flags } => run(&flags),
        Task::Test(options) => test::run(&options),
        Task::Ebpf { check } => ebpf::build(check),
        Task::Lab(options) => lab::run(&options),
        Task::Cluster(options) => cluster::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Manifest => dist::write_manifest(),
        Task::Bench(options) => bench::run(&options),
        Task::BenchLoad(load) => load.run(),
    };
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(1, |()| 0).into()
}

fn run(flags: &[String]) -> Result<()> {
    use std::os::unix::process::CommandExt;
    let (agent, shell) = (tools::build_agent()?, tools::shell()?);
    Err(std::process::Command::from(tools::as_root(&shell, agent).arg("run").args(flags))
        .exec()
        .into())
}
