//! The recorder in the situations that it is for.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    catalogue,
    judge::judge,
    machine::{Image, Setup},
    plan::{Fault, Plan},
    scenario::Expect,
    scrape::{self, Metrics},
    tools::Binaries,
    wait::eventually,
    watch::{Extent, watch},
};

/// Kills QEMU in mid-thrash, and boots again from the same disk. On the way to
/// the thrash, the wall clock steps back by a day.
pub fn reset(setup: Setup, seed: u64, binaries: &Binaries) -> Result<()> {
    let mut scenario = catalogue::find("steady-leak", seed)?;
    scenario.plan.faults.push((20.0, Fault::StepClock { seconds: -86_400 }));
    let image = Image::build(setup, binaries, scenario.plan)?;
    let observed = watch(
        &image.boot("reset-before")?,
        &scenario.expect,
        Extent { aftermath: Duration::from_secs(15), until_cleared: false },
    )?;
    let verdict = judge(&observed, &scenario.expect);
    println!("{verdict}");
    ensure!(verdict.culprit() == Some("lab/leaker/app"), "the leak was not named");
    ensure!(
        verdict.lead(verdict.first.as_ref().map(|(at, _)| *at)) > Some(0.0),
        "the warning did not come first"
    );

    let guest = image.boot("reset-after")?;
    let told = eventually(|| {
        let status = scrape::get(&format!("{}/status", guest.url), Duration::from_secs(1)).ok()?;
        Some(serde_json::from_str::<Value>(&status).ok()?["previous_boot"].take())
            .filter(Value::is_object)
    });
    let told = told.context("the agent says nothing of the previous boot")?;
    println!(
        "previous boot: {} {} at {}: {}",
        told["severity"], told["kind"], told["ended_at"], told["summary"]
    );
    ensure!(told["culprit"]["pod"] == "leaker", "the wrong culprit: {told}");
    let metric = Metrics::of(&guest.url)?
        .sum("previous_boot_end_timestamp_seconds", &[("culprit", "lab/leaker/app")]);
    ensure!(metric.is_some(), "no metric names the culprit");

    let replay = guest.replay(binaries)?;
    let sample_of = |list: &str, key: &str, value: &str| {
        let found =
            replay[list].as_array().and_then(|list| list.iter().find(|item| item[key] == value));
        found
            .and_then(|item| item["sample"].as_i64())
            .with_context(|| format!("the recording has no {value}"))
    };
    let past_warning = sample_of("breaks", "cause", "node_rebooted")?
        - sample_of("warnings", "severity", "warning")?;
    let lived = observed.polls.last().map_or(0.0, |poll| poll.at.as_secs_f64())
        - verdict.first.map_or(0.0, |(at, _)| at);
    println!(
        "the recording reaches {past_warning} samples past the first warning, of {lived:.0} s until the reset"
    );
    ensure!(past_warning > 1, "the recording ends with the first warning");
    ensure!(
        replay["warnings"] == replay["recorded_warnings"],
        "the replay differs from the live run"
    );
    Ok(())
}

/// Freezes the record folder's filesystem for a minute.
pub fn frozen_recorder(setup: Setup, binaries: &Binaries) -> Result<()> {
    let faults = vec![(2.0, Fault::FreezeVolume), (62.0, Fault::ThawVolume)];
    let image = Image::build(
        setup,
        binaries,
        Plan { records_on_volume: true, faults, ..catalogue::node([]) },
    )?;
    let (guest, expect) = (image.boot("frozen-recorder")?, Expect::Quiet { seconds: 60 });
    let observed =
        watch(&guest, &expect, Extent { aftermath: Duration::ZERO, until_cleared: false })?;
    let recorder_up = || {
        Ok::<_, anyhow::Error>(Metrics::of(&guest.url)?.sum("source_up", &[("source", "recorder")]))
    };
    ensure!(recorder_up()? == Some(0.0), "the frozen disk does not show");

    let verdict = judge(&observed, &expect);
    let oldest = observed
        .polls
        .iter()
        .map(|poll| poll.sample_age_seconds.unwrap_or(f64::MAX))
        .fold(0.0, f64::max);
    println!("{verdict}\nthe oldest sample served was {oldest:.2} s old");
    ensure!(verdict.misses.is_empty() && oldest < 2.0, "the frozen disk held the agent up");

    std::thread::sleep(Duration::from_secs(6));
    ensure!(recorder_up()? == Some(1.0), "the recorder did not come back");
    let replay = guest.replay(binaries)?;
    println!(
        "{} samples were recorded, with these breaks: {}",
        replay["samples"], replay["breaks"]
    );
    ensure!(replay["breaks"].as_array().is_some_and(Vec::is_empty), "samples were lost");
    Ok(())
}
