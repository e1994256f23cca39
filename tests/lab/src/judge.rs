//! Runs one scenario, and holds what was observed against what it declares.

use std::{fmt, time::Duration};

use anyhow::Result;

use crate::{
    catalogue::{self, Expect},
    machine::{Image, Setup},
    plan::Home,
    tools::Binaries,
    watch::{self, Observed, Warning},
};

const SLOW_SCRAPE: Duration = Duration::from_secs(1);

/// Times are seconds from the scenario's start.
#[derive(Debug)]
pub struct Verdict {
    pub onset: Option<f64>,
    /// The first warning above `info`, and when it arrived.
    pub first: Option<(f64, Warning)>,
    pub critical: Option<f64>,
    pub scrapes: usize,
    pub failed_scrapes: usize,
    pub slowest_scrape: f64,
    /// Where the agent or the scenario fell short.
    pub misses: Vec<String>,
}

pub fn run(
    name: &str,
    setup: Setup,
    seed: u64,
    aftermath: Duration,
    binaries: &Binaries,
) -> Result<Verdict> {
    let scenario = catalogue::find(name, seed)?;
    let image = Image::build(setup, binaries, scenario.plan)?;
    eprintln!("{name} on {}, seed {seed}: booting, then half a minute of calm", setup.name);
    let name = format!("{name}-{}-{seed}", setup.name);
    let guest = image.boot(&name)?;
    let mut verdict = judge(&watch::watch(&guest, &scenario.expect, aftermath)?, &scenario.expect);
    let replay = guest.replay(binaries)?;
    if replay["warnings"] != replay["recorded_warnings"] {
        verdict.misses.push("the replay differs from the live run".to_owned());
    }
    Ok(verdict)
}

pub fn judge(observed: &Observed, expect: &Expect) -> Verdict {
    let polls = &observed.polls;
    let first_with = |wanted: fn(&str) -> bool| {
        polls.iter().find_map(|poll| {
            let warning = poll.warnings.iter().find(|warning| wanted(&warning.severity))?;
            Some((poll.at.as_secs_f64(), warning.clone()))
        })
    };
    let mut verdict = Verdict {
        onset: observed.onset.map(|onset| onset.as_secs_f64()),
        first: first_with(|severity| severity != "info"),
        critical: first_with(|severity| severity == "critical").map(|(at, _)| at),
        scrapes: polls.len(),
        failed_scrapes: polls
            .iter()
            .filter(|poll| poll.took.is_none_or(|took| took > SLOW_SCRAPE))
            .count(),
        slowest_scrape: polls
            .iter()
            .filter_map(|poll| poll.took)
            .max()
            .unwrap_or_default()
            .as_secs_f64(),
        misses: Vec::new(),
    };
    let (first, mut misses) = (verdict.first.as_ref(), Vec::new());
    let mut require = |holds: bool, miss: &str| misses.extend((!holds).then(|| miss.to_owned()));
    require(verdict.failed_scrapes == 0, "a scrape took over 1 s");
    match expect {
        Expect::Quiet { .. } => {
            require(verdict.onset.is_none(), "the scenario does not count: the node stalled");
            require(first.is_none(), "a false alarm");
        }
        Expect::Gradual { kind, culprit } => {
            require(verdict.onset.is_some(), "the scenario does not count: the node never stalled");
            require(verdict.lead(first.map(|(at, _)| *at)) >= Some(0.4), "under 40% of lead");
            require(verdict.lead(verdict.critical) > Some(0.0), "not critical before onset");
            require(first.is_none_or(|(_, warning)| warning.kind == *kind), "the wrong kind");
            require(
                verdict.culprit().map(str::to_owned) == culprit.as_ref().map(Home::label),
                "the wrong culprit",
            );
        }
    }
    verdict.misses = misses;
    verdict
}

impl Verdict {
    /// How long before onset `at` was, as a share of the runway.
    pub fn lead(&self, at: Option<f64>) -> Option<f64> {
        Some(1.0 - at? / self.onset?)
    }

    pub fn culprit(&self) -> Option<&str> {
        Some(&self.first.as_ref()?.1.culprit.as_ref()?.cgroup)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |at: Option<f64>| at.map_or("never".to_owned(), |at| format!("{at:.1} s"));
        writeln!(f, "onset     {}", time(self.onset))?;
        for (name, at) in
            [("warning ", self.first.as_ref().map(|(at, _)| *at)), ("critical", self.critical)]
        {
            let lead =
                self.lead(at).map(|lead| format!(", a lead of {:.0}% of the runway", lead * 100.0));
            writeln!(f, "{name}  {}{}", time(at), lead.unwrap_or_default())?;
        }
        writeln!(f, "culprit   {}", self.culprit().unwrap_or("none"))?;
        writeln!(
            f,
            "scrapes   {} of {} failed; the slowest took {:.2} s",
            self.failed_scrapes, self.scrapes, self.slowest_scrape
        )?;
        match &self.misses[..] {
            [] => write!(f, "PASS"),
            misses => write!(f, "MISS: {}", misses.join("; ")),
        }
    }
}
