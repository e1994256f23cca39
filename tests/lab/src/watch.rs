//! Runs a scenario and notes, from outside, what the node and the agent did.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::{
    machine::Guest,
    peers::Reading,
    plan::Signal,
    scenario::{Expect, Pace},
    scrape,
};

/// Beats come twice a second, and onset is the first that is a second late.
pub const LATE_BEAT: Duration = Duration::from_millis(1500);

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const LONGEST_RUNWAY: Duration = Duration::from_secs(180);

/// How long the stand-in kubelet may take to page in, when a scenario starts at boot.
const FIRST_BEAT: Duration = Duration::from_secs(45);

/// How long a warning may outlast its cause.
const LONGEST_CLEARING: Duration = Duration::from_secs(150);

/// How much of a loud scenario is watched.
#[derive(Clone, Copy)]
pub struct Extent {
    /// How long it goes on past its onset.
    pub aftermath: Duration,
    /// Whether the cause is then removed, to see the warning clear.
    pub until_cleared: bool,
}

/// Times count from the scenario's start.
#[derive(Default)]
pub struct Observed {
    pub onset: Option<Duration>,
    pub polls: Vec<Poll>,
    /// How long the warning outlasted its cause, if it cleared.
    pub cleared_after: Option<Duration>,
    pub readings: Vec<(Duration, Reading)>,
    pub early_oom: Option<Duration>,
    /// node_exporter's `MemAvailable`; `None` if the scrape timed out.
    pub exporter: Vec<(Duration, Option<f64>)>,
}

pub struct Poll {
    /// When `/status` arrived.
    pub at: Duration,
    pub warnings: Vec<Warning>,
    /// How long the slower of `/status` and `/metrics` took; `None` if one failed.
    pub took: Option<Duration>,
    pub sample_age_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warning {
    pub kind: String,
    pub severity: String,
    pub seconds_to_stall: Option<f64>,
    pub culprit: Option<Named>,
    #[serde(default)]
    pub contributors: Vec<Named>,
    pub summary: String,
    #[serde(default)]
    pub advice: String,
    pub victims: Vec<Victim>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Victim {
    pub wait_site: Option<String>,
}

/// A workload that a warning names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub cgroup: String,
}

#[derive(Deserialize)]
struct Status {
    sample_age_seconds: f64,
    warnings: Vec<Warning>,
}

pub fn watch(guest: &Guest, expect: &Expect, extent: Extent) -> Result<Observed> {
    let booted = Instant::now();
    let start = loop {
        match guest.signal(Duration::from_secs(1))? {
            Some((at, Signal::Start)) => break at,
            _ if booted.elapsed() > Duration::from_secs(240) => bail!("the scenario never started"),
            _ => {}
        }
    };
    let (url, exporter_url) = (&guest.url, guest.exporter_url.as_deref());
    let (done, is_warned) = (AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        let poller = scope.spawn(|| poll(url, start, &done, &is_warned));
        let exporter = scope
            .spawn(|| exporter_url.map(|url| poll_exporter(url, start, &done)).unwrap_or_default());
        let observed =
            follow_signals(guest, expect, start, extent.aftermath).and_then(|mut observed| {
                if extent.until_cleared && matches!(expect, Expect::Loud { .. }) {
                    guest.remove_cause()?;
                    let removed = Instant::now();
                    while removed.elapsed() < LONGEST_CLEARING && observed.cleared_after.is_none() {
                        guest.signal(Duration::from_secs(1))?;
                        observed.cleared_after =
                            (!is_warned.load(Ordering::Relaxed)).then(|| removed.elapsed());
                    }
                }
                Ok(observed)
            });
        done.store(true, Ordering::Relaxed);
        let (polls, exporter) = (poller.join(), exporter.join());
        Ok(Observed {
            polls: polls.expect("it does not panic"),
            exporter: exporter.expect("it does not panic"),
            ..observed?
        })
    })
}

fn follow_signals(
    guest: &Guest,
    expect: &Expect,
    start: Instant,
    aftermath: Duration,
) -> Result<Observed> {
    let mut last_beat = if guest.starts_at_boot { start + FIRST_BEAT } else { start };
    let mut observed = Observed::default();
    loop {
        let signal = guest.signal(Duration::from_millis(100))?;
        let now = signal.as_ref().map_or_else(Instant::now, |(at, _)| *at);
        let mut onset = (now > last_beat + LATE_BEAT).then(|| last_beat + LATE_BEAT);
        match signal.map(|(_, signal)| signal) {
            Some(Signal::Beat) => last_beat = now,
            Some(Signal::ForkFailed) => onset = onset.or(Some(now)),
            Some(Signal::Reading(reading)) => observed.readings.push((now - start, reading)),
            Some(Signal::EarlyOom) => observed.early_oom = observed.early_oom.or(Some(now - start)),
            _ => {}
        }
        observed.onset = observed.onset.or(onset.map(|at| at - start));
        let end = match expect {
            Expect::Quiet { seconds } => Duration::from_secs(*seconds),
            Expect::Loud { pace: Pace::Hung, .. } => Duration::from_secs(35),
            Expect::Loud { .. } => observed.onset.map_or(LONGEST_RUNWAY, |onset| onset + aftermath),
        };
        if start.elapsed() >= end {
            return Ok(observed);
        }
    }
}

/// With Prometheus's default timeout.
fn poll_exporter(url: &str, start: Instant, done: &AtomicBool) -> Vec<(Duration, Option<f64>)> {
    let mut scrapes = Vec::new();
    while !done.load(Ordering::Relaxed) {
        let metrics =
            scrape::get(&format!("{url}/metrics"), Duration::from_secs(10)).map(scrape::Metrics);
        let available = metrics.ok().and_then(|metrics| {
            Some(metrics.series().find(|(name, _)| *name == "node_memory_MemAvailable_bytes")?.1)
        });
        scrapes.push((start.elapsed(), available));
        thread::sleep(Duration::from_secs(5));
    }
    scrapes
}

fn poll(url: &str, start: Instant, done: &AtomicBool, is_warned: &AtomicBool) -> Vec<Poll> {
    let timed = |path| {
        let asked = Instant::now();
        scrape::get(&format!("{url}{path}"), Duration::from_secs(10))
            .ok()
            .map(|body| (body, asked.elapsed()))
    };
    let mut polls = Vec::new();

    while !done.load(Ordering::Relaxed) {
        let status = timed("/status")
            .and_then(|(body, took)| Some((serde_json::from_str::<Status>(&body).ok()?, took)));
        let at = start.elapsed();
        let took = status
            .as_ref()
            .zip(timed("/metrics"))
            .map(|((_, first), (_, second))| second.max(*first));
        let sample_age_seconds = status.as_ref().map(|(status, _)| status.sample_age_seconds);
        let warnings = status.map(|(status, _)| status.warnings);
        if let Some(warnings) = &warnings {
            is_warned.store(
                warnings.iter().any(|warning| warning.severity != "info"),
                Ordering::Relaxed,
            );
        }
        let warnings = warnings.unwrap_or_default();
        polls.push(Poll { at, warnings, took, sample_age_seconds });
        thread::sleep(POLL_INTERVAL);
    }
    polls
}
