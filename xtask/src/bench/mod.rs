//! `cargo xtask bench`: what the agent costs on this machine's kernel, beside its peers.

mod backtest;
mod churn;
mod interfaces;
mod loads;
mod node;
mod probes;
mod servers;
mod steady;
mod traces;
mod views;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use foreshock_lab::{machine::REFERENCE, tools};
pub use loads::Load;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    traces: Option<Traces>,
    #[arg(default_values = ["steady", "interfaces", "probes", "churn", "report", "thrash", "backtest"])]
    parts: Vec<Part>,
    /// The sizes of node, for `steady` and `interfaces`
    #[arg(long, default_value = "10,250,2500", value_delimiter = ',')]
    pods: Vec<u32>,
    /// How many scrapes a steady case lasts, at one every 15 s
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    scrapes: u32,
    /// The binary to measure, in place of a fresh release build
    #[arg(long, global = true)]
    agent: Option<PathBuf>,
    #[arg(long, hide = true)]
    isolated: bool,
}

#[derive(clap::Subcommand)]
enum Traces {
    /// How well the forecast does on real memory use
    Traces {
        /// Each *.csv.xz in it is a node, with the columns time,workload,memory_bytes
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// CPU, memory and scrape time, beside node_exporter and cAdvisor
    Steady,
    /// Start-up, every endpoint and every command
    Interfaces,
    /// What the probes add to a context switch, beside offcputime, and to a block request
    Probes,
    /// What is left after 50,000 cgroups have come and gone
    Churn,
    /// The report of an hour that ends in a freeze
    Report,
    /// How fast `status` and the page answer from a thrashing guest
    Thrash,
    /// The speed and the memory of `backtest`, against the period and the fleet
    Backtest,
}

pub fn run(options: &Options) -> Result<()> {
    let agent =
        options.agent.clone().map_or_else(tools::build_agent, |it| Ok(it.canonicalize()?))?;
    if let Some(Traces::Traces { folder }) = &options.traces {
        return traces::run(&agent, folder);
    }
    if !options.isolated {
        // These build and fetch, and need no root.
        for part in &options.parts {
            match part {
                Part::Report => views::report(&agent)?,
                Part::Thrash => views::thrash(&agent)?,
                Part::Backtest => backtest::run(&agent)?,
                _ => {}
            }
        }
        if options
            .parts
            .iter()
            .all(|part| matches!(part, Part::Report | Part::Thrash | Part::Backtest))
        {
            return Ok(());
        }
        // The peers look for cloud services, so they get a network of loopback alone.
        servers::fetch_peers()?;
        let shell = tools::shell()?;
        return Ok(tools::as_root(&shell, "env")
            .arg(format!("XDG_CACHE_HOME={}", tools::cache()?.join("..").display()))
            .args(["unshare", "--net", "sh", "-c", r#""$0" ip link set lo up && exec "$@""#])
            .args([REFERENCE.busybox()?, std::env::current_exe()?])
            .args(std::env::args().skip(1))
            .args(options.agent.is_none().then(|| format!("--agent={}", agent.display())))
            .arg("--isolated")
            .quiet()
            .run()?);
    }
    options.parts.iter().try_for_each(|part| match part {
        Part::Steady => steady::run(&agent, &options.pods, options.scrapes),
        Part::Interfaces => interfaces::run(&agent, &options.pods),
        Part::Probes => probes::run(&agent),
        Part::Churn => churn::run(&agent),
        Part::Report | Part::Thrash | Part::Backtest => Ok(()),
    })
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let started = Instant::now();
    work().map(|result| (started.elapsed(), result))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}

fn print_head(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
