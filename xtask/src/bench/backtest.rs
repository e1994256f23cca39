//! The speed and the memory of `backtest`, on generated nodes of 100 pods sampled every 30 s.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{process::number_after, tools};
use xshell::cmd;

use super::{millis, print_head, timed};

const PODS: u64 = 100;
const STEP_SECONDS: usize = 30;
const NODE_DAY_WITHIN: Duration = Duration::from_millis(200);

/// The largest cases have 16 times the rows of the smallest that fills the sorter's buffer, and
/// may take this many times its memory.
const MOST_GROWTH: f64 = 1.25;

struct Cost {
    whole: Duration,
    engine: Duration,
    peak_kib: u64,
}

pub fn run(agent: &Path) -> Result<()> {
    tools::install(&["time"])?;
    let cpus = std::thread::available_parallelism()?.get();
    print_head(&[
        "nodes",
        "days",
        "jobs",
        "whole command",
        "in the engine, a node-day",
        "peak memory",
    ]);
    let case = |nodes: u32, days: u32, jobs: usize| {
        let cost = measure(agent, nodes, days, jobs)?;
        let (whole, each) = (cost.whole.as_secs_f64(), millis(cost.engine / (nodes * days)));
        let peak = cost.peak_kib as f64 / 1024.0;
        println!("| {nodes} | {days} | {jobs} | {whole:.2} s | {each} | {peak:.1} MiB |");
        anyhow::Ok(cost)
    };
    let (day, month, fleet) = (case(1, 1, 1)?, case(1, 16, 1)?, case(16, 1, 1)?);
    case(16, 1, cpus)?;
    ensure!(month.engine / 16 < NODE_DAY_WITHIN, "a node-day is over its budget");
    let growth = month.peak_kib.max(fleet.peak_kib) as f64 / day.peak_kib as f64;
    ensure!(growth < MOST_GROWTH, "its memory grows with the period or the fleet");
    Ok(())
}

fn measure(agent: &Path, nodes: u32, days: u32, jobs: usize) -> Result<Cost> {
    let (shell, file, jobs) = (tools::shell()?, tempfile::NamedTempFile::new()?, jobs.to_string());
    generate(file.as_file(), nodes, days)?;
    let (path, format) = (file.path(), "peak %M");
    let command = cmd!(
        shell,
        "time --format {format} {agent} backtest {path} --memory 64GiB --jobs {jobs} --timing"
    );
    let (whole, said) = timed(|| Ok(command.ignore_stdout().read_stderr()?))?;
    let engine = said.split_whitespace().nth(1).context("the agent tells no time")?;
    let peak_kib = number_after(&said, "peak").context("time tells no peak")?;
    Ok(Cost { whole, engine: Duration::from_secs_f64(engine.parse()?), peak_kib })
}

/// Each pod has a size and a daily peak of its own, and some noise. Together they take about two
/// thirds of the node.
fn generate(file: &File, nodes: u32, days: u32) -> Result<()> {
    let (mut output, mut random) = (BufWriter::new(file), fastrand::Rng::with_seed(1));
    writeln!(output, "time,node,workload,memory_bytes")?;
    for second in (0..days * 86_400).step_by(STEP_SECONDS) {
        for (node, pod) in (0..nodes).flat_map(|node| (0..PODS).map(move |pod| (node, pod))) {
            let phase = (f64::from(second) / 86_400.0 + pod as f64 / 400.0) * std::f64::consts::TAU;
            let size =
                ((100 + 7 * pod) << 20) as f64 * (1.0 + 0.1 * phase.sin() + 0.02 * random.f64());
            writeln!(output, "{},node-{node},pod-{pod},{}", 1_700_000_000 + second, size as u64)?;
        }
    }
    Ok(output.flush()?)
}
