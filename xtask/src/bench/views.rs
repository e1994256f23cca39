//! How long a report takes, and how fast a thrashing node answers.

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

use super::{median, millis, print_head, timed};

const REPORT_WITHIN: Duration = Duration::from_secs(3);
const LARGEST_REPORT_BYTES: usize = 3_000_000;
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// How long a thrashing guest is queried.
const QUERY_TIME: Duration = Duration::from_secs(30);

pub fn report(agent: &Path) -> Result<()> {
    print_head(&["pods", "`report` of an hour", "page"]);
    for pods in ["5", "250"] {
        let (shell, folder) = (tools::shell()?, tempfile::tempdir()?);
        let record = folder.path();
        cmd!(shell, "cargo run --quiet -p foreshock-sim --example scene -- leak {pods} {record}")
            .quiet()
            .run()?;
        let runs = (0..5).map(|_| timed(|| Ok(cmd!(shell, "{agent} report {record}").read()?)));
        let (times, pages): (Vec<_>, Vec<_>) = runs.collect::<Result<_>>()?;
        ensure!(pages[0].contains("sim/checkout-7d9f/app (culprit)"), "the report misses the leak");
        let (took, bytes) = (median(times), pages[0].len());
        println!("| {pods} | {} | {} kB |", millis(took), bytes / 1000);
        ensure!(
            took < REPORT_WITHIN && bytes < LARGEST_REPORT_BYTES,
            "the report is over its budget"
        );
    }
    Ok(())
}

pub fn thrash(agent: &Path) -> Result<()> {
    let binaries = Binaries { agent: agent.to_owned(), guest: tools::build_guest()? };
    print_head(&[
        "guest",
        "the kubelet's beats",
        "`status`: median, slowest",
        "`/`: median, slowest",
    ]);
    ["6.1", "legacy"].into_iter().try_for_each(|name| query(Setup::find(name)?, &binaries))
}

/// The last answers are kept in `target/lab`.
fn query(setup: Setup, binaries: &Binaries) -> Result<()> {
    let (scenario, name) = (catalogue::find("steady-leak", 1)?, format!("views-{}", setup.name));
    let image = Image::build(setup, binaries, scenario.plan)?;
    let guest = image.boot(&name)?;
    let extent = Extent { aftermath: Duration::from_secs(10), until_cleared: false };
    ensure!(watch(&guest, &scenario.expect, extent)?.onset.is_some(), "the guest never stalled");

    let status = || {
        let output = Command::new(&binaries.agent).args(["status", &guest.url]).output()?;
        Ok(String::from_utf8(output.stdout)?)
    };
    let page = || scrape::get(&guest.url, Duration::from_secs(30));
    let (started, mut times, mut beats) = (Instant::now(), [Vec::new(), Vec::new()], 0);
    while started.elapsed() < QUERY_TIME {
        let answers = [(timed(status)?, "txt"), (timed(page)?, "html")];
        for (((took, answer), extension), times) in answers.into_iter().zip(&mut times) {
            let is_right = answer.contains("CRITICAL") && answer.contains("lab/leaker/app");
            ensure!(is_right, "a wrong answer: {answer}");
            std::fs::write(tools::target().join(format!("lab/{name}.{extension}")), answer)?;
            times.push(took);
        }
        while let Some((_, signal)) = guest.signal(Duration::from_millis(200))? {
            beats += u64::from(matches!(signal, Signal::Beat));
        }
    }
    let slowest = |times: &[Duration]| times.iter().copied().max().unwrap_or_default();
    let [status, page] = times
        .each_ref()
        .map(|it| format!("{}, {}", millis(median(it.clone())), millis(slowest(it))));
    println!("| {} | {beats} of {} | {status} | {page} |", setup.name, 2 * QUERY_TIME.as_secs());
    ensure!(slowest(&times.concat()) < ANSWER_WITHIN, "an answer is over its budget");
    Ok(())
}
