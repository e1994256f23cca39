//! `cargo xtask bench-views`: how long a report takes, and how fast a thrashing node answers.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use foreshock_lab::{
    catalogue,
    machine::{Image, Setup},
    plan::Signal,
    scrape,
    tools::{self, Binaries},
    watch::{Extent, watch},
};
use xshell::cmd;

const REPORT_WITHIN: Duration = Duration::from_secs(3);
const LARGEST_REPORT_BYTES: usize = 3_000_000;
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// How long a thrashing guest is questioned.
const QUESTIONING: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// The sizes of the nodes whose hour is reported
    #[arg(long, default_value = "5,250", value_delimiter = ',')]
    pods: Vec<u32>,
    /// The guests that thrash
    #[arg(long, default_value = "6.1,legacy", value_parser = Setup::find, value_delimiter = ',')]
    on: Vec<Setup>,
    /// Boot no guest
    #[arg(long)]
    skip_guests: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let agent = tools::build_agent()?;
    options.pods.iter().try_for_each(|&pods| report(&agent, pods))?;
    for &setup in options.on.iter().filter(|_| !options.skip_guests) {
        thrash(setup, &Binaries { agent: agent.clone(), guest: tools::build_guest()? })?;
    }
    Ok(())
}

fn report(agent: &Path, pods: u32) -> Result<()> {
    let (shell, folder, pods) = (tools::shell()?, tempfile::tempdir()?, pods.to_string());
    let record = folder.path();
    cmd!(shell, "cargo run --quiet -p foreshock-sim --example scene -- leak {pods} {record}")
        .quiet()
        .run()?;
    let mut runs = Vec::new();
    for _ in 0..3 {
        let started = Instant::now();
        let page = cmd!(shell, "{agent} report {record}").read()?;
        ensure!(page.contains("sim/checkout-7d9f/app (culprit)"), "the report misses the leak");
        runs.push((started.elapsed(), page.len()));
    }
    runs.sort();
    let (took, bytes) = runs[1];
    println!("report of an hour at {pods} pods: {took:.2?}, {} kB", bytes / 1000);
    ensure!(took < REPORT_WITHIN && bytes < LARGEST_REPORT_BYTES, "the report is over its budget");
    Ok(())
}

fn thrash(setup: Setup, binaries: &Binaries) -> Result<()> {
    let scenario = catalogue::find("steady-leak", 1)?;
    let image = Image::build(setup, binaries, scenario.plan)?;
    let guest = image.boot(&format!("views-{}", setup.name))?;
    let extent = Extent { aftermath: Duration::from_secs(10), until_cleared: false };
    ensure!(watch(&guest, &scenario.expect, extent)?.onset.is_some(), "the guest never stalled");

    let (started, mut statuses, mut pages) = (Instant::now(), Vec::new(), Vec::new());
    let mut beats = 0;
    while started.elapsed() < QUESTIONING {
        let asked = Instant::now();
        let status = Command::new(&binaries.agent).args(["status", &guest.url]).output()?;
        statuses.push(asked.elapsed());
        let asked = Instant::now();
        let page = scrape::get(&guest.url, Duration::from_secs(30))?;
        pages.push(asked.elapsed());
        for answer in [&*String::from_utf8(status.stdout)?, &page] {
            let is_right = answer.contains("CRITICAL") && answer.contains("lab/leaker/app");
            ensure!(is_right, "a wrong answer: {answer}");
        }
        std::fs::write(tools::target().join(format!("lab/views-{}.html", setup.name)), page)?;
        while let Some((_, signal)) = guest.signal(Duration::from_millis(200))? {
            beats += u64::from(matches!(signal, Signal::Beat));
        }
    }
    println!(
        "{}: the stand-in kubelet made {beats} of {} beats",
        setup.name,
        2 * QUESTIONING.as_secs()
    );
    for (name, mut times) in [("status", statuses), ("/", pages)] {
        times.sort();
        let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
        println!(
            "{}: {name} {} times: median {median:.0?}, slowest {slowest:.0?}",
            setup.name,
            times.len()
        );
        ensure!(slowest < ANSWER_WITHIN, "{name} is over its budget");
    }
    Ok(())
}
