//! Runs a scenario and notes, from outside, what the node and the agent did.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::{catalogue::Expect, machine::Guest, plan::Signal, scrape};

/// Beats come twice a second, and onset is the first that is a second late.
const LATE_BEAT: Duration = Duration::from_millis(1500);

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const LONGEST_RUNWAY: Duration = Duration::from_secs(400);

/// Times count from the scenario's start.
pub struct Observed {
    pub onset: Option<Duration>,
    pub polls: Vec<Poll>,
}

pub struct Poll {
    /// When `/status` arrived.
    pub at: Duration,
    pub warnings: Vec<Warning>,
    /// How long the slower of `/status` and `/metrics` took; `None` if one failed.
    pub took: Option<Duration>,
    pub sample_age_seconds: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Warning {
    pub kind: String,
    pub severity: String,
    pub seconds_to_stall: Option<f64>,
    pub culprit: Option<Culprit>,
    pub summary: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Culprit {
    pub cgroup: String,
}

#[derive(Deserialize)]
struct Status {
    sample_age_seconds: f64,
    warnings: Vec<Warning>,
}

/// A loud scenario goes on for `aftermath` past its onset.
pub fn watch(guest: &Guest, expect: &Expect, aftermath: Duration) -> Result<Observed> {
    let booted = Instant::now();
    let start = loop {
        match guest.signal(Duration::from_secs(1))? {
            Some((at, Signal::Start)) => break at,
            _ if booted.elapsed() > Duration::from_secs(240) => bail!("the scenario never started"),
            _ => {}
        }
    };
    let (url, done) = (&guest.url, AtomicBool::new(false));
    thread::scope(|scope| {
        let poller = scope.spawn(|| poll(url, start, &done));
        let onset = follow_beats(guest, expect, start, aftermath);
        done.store(true, Ordering::Relaxed);
        Ok(Observed { onset: onset?, polls: poller.join().expect("the poller does not panic") })
    })
}

fn follow_beats(
    guest: &Guest,
    expect: &Expect,
    start: Instant,
    aftermath: Duration,
) -> Result<Option<Duration>> {
    let (mut last_beat, mut onset) = (start, None);
    loop {
        let signal = guest.signal(Duration::from_millis(100))?;
        let now = signal.as_ref().map_or_else(Instant::now, |(at, _)| *at);
        let late = (now > last_beat + LATE_BEAT).then(|| last_beat + LATE_BEAT);
        let failed = matches!(signal, Some((_, Signal::ForkFailed))).then_some(now);
        if onset.is_none() {
            onset = late.or(failed).map(|at| at - start);
            onset.inspect(|onset| eprintln!("{:6.1} s  onset", onset.as_secs_f64()));
        }
        if let Some((at, Signal::Beat)) = signal {
            last_beat = at;
        }
        let end = match expect {
            Expect::Quiet { seconds } => Duration::from_secs(*seconds),
            _ => onset.map_or(LONGEST_RUNWAY, |onset| onset + aftermath),
        };
        if start.elapsed() >= end {
            return Ok(onset);
        }
    }
}

fn poll(url: &str, start: Instant, done: &AtomicBool) -> Vec<Poll> {
    let timed = |path| {
        let asked = Instant::now();
        scrape::get(&format!("{url}{path}"), Duration::from_secs(10))
            .ok()
            .map(|body| (body, asked.elapsed()))
    };
    let mut polls = Vec::new();
    let mut shown = Vec::new();
    while !done.load(Ordering::Relaxed) {
        let status = timed("/status")
            .and_then(|(body, took)| Some((serde_json::from_str::<Status>(&body).ok()?, took)));
        let at = start.elapsed();
        let took = status
            .as_ref()
            .zip(timed("/metrics"))
            .map(|((_, first), (_, second))| second.max(*first));
        let sample_age_seconds = status.as_ref().map(|(status, _)| status.sample_age_seconds);
        let warnings = status.map(|(status, _)| status.warnings).unwrap_or_default();
        for warning in &warnings {
            let key = (warning.kind.clone(), warning.severity.clone());
            if !shown.contains(&key) {
                eprintln!("{:6.1} s  {} {}: {}", at.as_secs_f64(), key.1, key.0, warning.summary);
                shown.push(key);
            }
        }
        polls.push(Poll { at, warnings, took, sample_age_seconds });
        thread::sleep(POLL_INTERVAL);
    }
    polls
}
