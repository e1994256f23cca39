//! `foreshock backtest`.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    client, input, prometheus,
    terminal::{self, Json},
};
use crate::{
    backtest::{self, Report, Settings},
    sample::units::Bytes,
    sources::past::{
        Millis, Past,
        csv::{self, Choice, DateOrder, Table},
        prometheus::{Request, Store},
    },
    views,
    wording::backtest::{Coverage, limits},
};

const DEFAULT_PERIOD: Duration = Duration::from_secs(30 * 86_400);

/// A page of a shorter step could exceed the 11,000 steps that Prometheus allows.
const SHORTEST_STEP: Duration = Duration::from_secs(5);

/// Prometheus runs 20 queries at a time by default, and its dashboards and rules need most of them.
const MOST_QUERIES: NonZero<usize> = NonZero::new(4).unwrap();

/// A size below this has most likely lost its unit.
const LEAST_MEMORY: Bytes = Bytes::mib(1);

/// Figures in KiB that are read as bytes stay below this share of a node's memory.
const TINY_SHARE: f64 = 1.0 / 1000.0;

const PROGRESS_STEPS: f64 = 1e9;

#[derive(clap::Args)]
pub struct Options {
    /// The URL of Prometheus, Thanos, Mimir or VictoriaMetrics; a CSV file; or - for standard input
    source: PathBuf,

    /// What a node's workloads can hold together before it stalls, such as 64GiB; a CSV needs it
    #[arg(long, env = "FORESHOCK_MEMORY", value_name = "SIZE", value_parser = memory)]
    memory: Option<Bytes>,

    /// Start here: "2026-03-01 03:00" in UTC, Unix seconds, or a time ago such as 7d [default: the
    /// file's start, or for Prometheus 30 days before the end]
    #[arg(long, env = "FORESHOCK_FROM", value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    from: Option<Millis>,

    /// End here [default: the file's end, or now]
    #[arg(long, env = "FORESHOCK_TO", value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    to: Option<Millis>,

    /// Only this node; repeatable [default: all]
    #[arg(long, env = "FORESHOCK_NODE", value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,

    /// Also write a self-contained HTML page with the charts; - prints only the page
    #[arg(long, short, env = "FORESHOCK_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    format: Json,

    /// How many nodes run at a time [default: one for each CPU, or 4 for Prometheus]
    #[arg(long, env = "FORESHOCK_JOBS", value_name = "COUNT")]
    jobs: Option<NonZero<usize>>,

    /// How to read a CSV's dates such as 03/04/2026, where the file does not settle it
    #[arg(long, env = "FORESHOCK_DATE_ORDER", value_name = "ORDER")]
    date_order: Option<DateOrder>,

    /// Print the time spent in the engine, for the benchmark
    #[arg(long, hide = true)]
    timing: bool,

    #[command(flatten)]
    prometheus: prometheus::Options,

    /// Read one sample in each such time, to spare a large fleet's server [default: every sample]
    #[arg(long, env = "FORESHOCK_STEP", value_name = "TIME", value_parser = step)]
    step: Option<Duration>,
}

fn memory(text: &str) -> Result<Bytes> {
    let size = csv::parse_size(text)?;
    ensure!(size >= LEAST_MEMORY, "that is {size}; give a unit, as in 64GiB");
    Ok(size)
}

fn now() -> Millis {
    Millis(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Grafana's `now-7d` works too.
fn time(text: &str) -> Result<Millis> {
    let ago = text.trim().trim_start_matches("now").trim_start_matches('-').trim_end_matches("ago");
    match humantime::parse_duration(ago.trim()) {
        _ if text.trim() == "now" => Ok(now()),
        Ok(ago) if !ago.is_zero() => Ok(now().minus(ago)),
        _ => csv::parse_time(text),
    }
}

fn step(text: &str) -> Result<Duration, String> {
    let step = client::timeout(text).ok().filter(|step| *step >= SHORTEST_STEP);
    step.ok_or_else(|| "expected a time from 5s to 1h".to_owned())
}

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(
        options.from.zip(options.to).is_none_or(|(from, to)| from < to),
        "--from is not before --to"
    );
    let prints_page = options.output.as_deref() == Some(Path::new("-"));
    ensure!(!(prints_page && options.format.json), "--json and --output - would both print");
    let page_file = options.output.as_deref().filter(|_| !prints_page);
    page_file.map_or(Ok(()), |file| check_output(file, &options.source))?;

    let report = match as_url(&options.source) {
        Some(url) => from_prometheus(url, options)?,
        None => from_csv(options)?,
    };
    let page = || views::page::backtest::render(&report);
    if prints_page {
        terminal::print(&page()?)?;
    } else if options.format.json {
        terminal::print_json(&serde_json::to_string_pretty(&report)?)?;
    } else {
        terminal::print(&views::backtest::render(&report, terminal::width()))?;
    }
    if let Some(file) = page_file {
        std::fs::write(file, page()?)
            .with_context(|| format!("cannot write {}", file.display()))?;
        terminal::say(&format!("wrote {}", file.display()));
    }
    if options.timing {
        terminal::say(&format!("{} s in the engine", report.engine_time.as_secs_f64()));
    }
    Ok(ExitCode::SUCCESS)
}

/// A backtest can take minutes, so a mistake in the page's path is told first.
fn check_output(file: &Path, source: &Path) -> Result<()> {
    let is_source = file.canonicalize().is_ok_and(|file| Some(file) == source.canonicalize().ok());
    ensure!(!is_source, "--output {} would take the place of the source", file.display());
    let has_folder = file.parent().is_some_and(|it| it.is_dir() || it.as_os_str().is_empty());
    ensure!(has_folder, "cannot write {}: its folder does not exist", file.display());
    Ok(())
}

/// `user:password@host` must not be shown as the name of a missing file.
fn as_url(source: &Path) -> Option<&str> {
    let has_login = |text: &&str| text.split_once('@').is_some_and(|(user, _)| user.contains(':'));
    input::as_agent(source).or(source.to_str().filter(has_login).filter(|_| !source.exists()))
}

/// It draws only on a terminal.
fn progress_bar(doing: &'static str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}")?;
    let bar = ProgressBar::new(PROGRESS_STEPS as u64).with_style(style).with_message(doing);
    bar.enable_steady_tick(Duration::from_millis(500));
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

fn from_csv(options: &Options) -> Result<Report> {
    let Options { source, from, to, node, date_order, .. } = options;
    ensure!(
        options.memory.is_some() || !(source.exists() || source == Path::new("-")),
        "a CSV needs --memory: what the workloads can hold together before the node stalls"
    );
    let choice = Choice { from: *from, to: *to, nodes: node, date_order: *date_order };
    let bar = progress_bar("reading")?;
    let table =
        Table::read(source, choice, &|done| bar.set_position((done * PROGRESS_STEPS) as u64))?;
    drop(bar);
    let threads = std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    play(&table, options, threads, true)
}

fn from_prometheus(url: &str, options: &Options) -> Result<Report> {
    let to = options.to.map_or(now(), |to| to.min(now()));
    let from = options.from.unwrap_or(to.minus(DEFAULT_PERIOD));
    ensure!(from < to, "--from is in the future");
    let (scope, needs_capacity) = (options.prometheus.scope(), options.memory.is_none());
    let request =
        Request { from, to, nodes: &options.node, scope, step: options.step, needs_capacity };
    let client = options.prometheus.client(url)?;
    let name = client.name();
    let bar = progress_bar("finding the nodes")?;
    let store = Store::open(client, request)?;
    drop(bar);
    let report = play(&store, options, MOST_QUERIES, store.counts_cache())?;
    ensure!(
        !report.nodes.is_empty() || report.nodes_without_capacity.is_empty(),
        "{name} has no series that tells a node's capacity, such as node_memory_MemTotal_bytes; give --memory"
    );
    ensure!(!report.nodes.is_empty(), "{name} has no sample from {} to {}", from.wall(), to.wall());
    Ok(report)
}

fn play(
    past: &dyn Past,
    options: &Options,
    threads: NonZero<usize>,
    may_count_cache: bool,
) -> Result<Report> {
    let bar = progress_bar("backtesting")?;
    let settings = Settings {
        capacity: options.memory,
        threads: options.jobs.unwrap_or(threads),
        has_charts: options.output.is_some(),
        progress: &|share| bar.inc((share * PROGRESS_STEPS) as u64),
    };
    let report = backtest::run(past, settings)?;
    let peak = report.nodes.iter().filter_map(|node| node.peak_bytes).max();
    let limits = limits(&Coverage {
        tiny_peak: peak.filter(|&peak| options.memory.is_some_and(|all| peak < all * TINY_SHARE)),
        may_count_cache,
        has_fixed_capacity: options.memory.is_some(),
        nodes_without_capacity: &report.nodes_without_capacity,
    });
    Ok(Report { limits, ..report })
}
