//! Runs one scenario, and holds what was observed against what it declares.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    catalogue,
    machine::{Image, Setup},
    peers,
    plan::{Plan, Workload},
    scenario::{Advice, Expect, Pace},
    tools::Binaries,
    watch::{self, Extent, Observed, Warning},
};

const SLOW_SCRAPE: Duration = Duration::from_secs(1);

/// Times are seconds from the scenario's start.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub onset: Option<f64>,
    /// The first warning above `info`, and when it arrived.
    pub first: Option<(f64, Warning)>,
    pub critical: Option<f64>,
    pub scrapes: usize,
    pub failed_scrapes: usize,
    pub slowest_scrape: f64,
    /// At half of the runway, how far `seconds_to_stall` was off, as a share of the truth.
    pub forecast_error: Option<f64>,
    pub cleared_after: Option<f64>,
    /// When each peer that fired did so.
    pub peers: BTreeMap<String, f64>,
    pub failed_exporter_scrapes: usize,
    /// Where the agent or the scenario fell short.
    pub misses: Vec<String>,
}

pub fn run(
    name: &str,
    setup: Setup,
    seed: u64,
    extent: Extent,
    peers: bool,
    binaries: &Binaries,
) -> Result<Verdict> {
    let scenario = catalogue::find(name, seed)?;
    let image = Image::build(setup, binaries, Plan { peers, ..scenario.plan })?;
    let name = format!("{name}-{}-{seed}", setup.name);
    let guest = image.boot(&name)?;
    let mut verdict = judge(&watch::watch(&guest, &scenario.expect, extent)?, &scenario.expect);
    if extent.until_cleared
        && matches!(scenario.expect, Expect::Loud { .. })
        && verdict.cleared_after.is_none()
    {
        verdict.misses.push("it did not clear".to_owned());
    }
    let replay = guest.replay(binaries)?;
    if replay["warnings"] != replay["recorded_warnings"] {
        verdict.misses.push("the replay differs from the live run".to_owned());
    }
    // The agent's first samples come before the host's first poll.
    let mut recorded = replay["recorded_warnings"].as_array().into_iter().flatten();
    if guest.starts_at_boot
        && verdict.first.is_none()
        && recorded.any(|warning| warning["severity"] != "info")
    {
        verdict.misses.push("a false alarm at boot".to_owned());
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
        forecast_error: observed.onset.and_then(|onset| {
            let poll = polls.iter().find(|poll| poll.at >= onset / 2 && poll.at < onset)?;
            Some(poll.warnings.first()?.seconds_to_stall? / (onset - poll.at).as_secs_f64() - 1.0)
        }),
        cleared_after: observed.cleared_after.map(|time| time.as_secs_f64()),
        peers: peers::fired(observed),
        failed_exporter_scrapes: observed
            .exporter
            .iter()
            .filter(|(_, available)| available.is_none())
            .count(),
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
        Expect::Loud { pace, kind, culprit, jointly, advice } => {
            let warned = first.map(|(at, _)| *at);
            require(
                verdict.onset.is_some() || *pace == Pace::Hung,
                "the scenario does not count: the node never stalled",
            );
            match (*pace, verdict.onset) {
                (Pace::Hung, _) => {
                    require(warned.is_some_and(|at| at <= 30.0), "no warning within 30 s");
                    let victims = || first.iter().flat_map(|(_, warning)| &warning.victims);
                    require(victims().any(|victim| victim.wait_site.is_some()), "no wait site");
                }
                (Pace::Sudden(grace), Some(onset)) => require(
                    verdict.critical.is_some_and(|at| at <= onset + grace),
                    "critical too late",
                ),
                (Pace::Gradual, Some(_)) => {
                    require(verdict.lead(warned) >= Some(0.4), "warning with under 40% of lead");
                    require(
                        verdict.lead(verdict.critical) >= Some(0.1),
                        "critical with under 10% of lead",
                    );
                    require(
                        verdict.forecast_error.is_some_and(|error| error.abs() <= 0.25),
                        "forecast off by over 25%",
                    );
                }
                (_, None) => {}
            }
            let raised = polls
                .iter()
                .flat_map(|poll| &poll.warnings)
                .filter(|warning| warning.severity != "info");
            let alerts: BTreeSet<_> = raised
                .clone()
                .map(|warning| (&warning.kind, warning.culprit.as_ref().map(|it| &it.cgroup)))
                .collect();
            require(alerts.len() <= 1, "more than one warning");
            require(first.is_none_or(|(_, warning)| warning.kind == *kind), "the wrong kind");
            let named = verdict.culprit().map(str::to_owned);
            require(
                named == culprit.as_ref().map(Workload::label)
                    || jointly.iter().any(|workload| named == Some(workload.label())),
                "the wrong culprit",
            );
            require(
                jointly.is_empty()
                    || raised.clone().any(|warning| jointly.iter().all(|it| names(warning, it))),
                "not every cause is named",
            );
            let deletes_files = raised.clone().any(|it| says_to_delete_files(&it.advice));
            match advice {
                Some(Advice::DeleteTmpfsFiles) => {
                    require(deletes_files, "no advice to delete the files")
                }
                Some(Advice::DeleteNoFiles) => {
                    require(!deletes_files, "advice to delete files that do not exist")
                }
                None => {}
            }
        }
    }
    verdict.misses = misses;
    verdict
}

fn names(warning: &Warning, workload: &Workload) -> bool {
    warning.culprit.iter().chain(&warning.contributors).any(|it| it.cgroup == workload.label())
}

/// Whether one clause of the advice has both the verb and the files.
fn says_to_delete_files(advice: &str) -> bool {
    advice.to_lowercase().split(['.', ',', ';', ':', '(']).any(|clause| {
        let has = |words: [&str; 2]| clause.split_whitespace().any(|word| words.contains(&word));
        has(["delete", "remove"]) && has(["file", "files"])
    })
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
        if let Some((_, warning)) = &self.first {
            writeln!(f, "said      {}: {}", warning.kind, warning.summary)?;
            writeln!(f, "advised   {}", warning.advice)?;
        }
        match &self.misses[..] {
            [] => write!(f, "PASS"),
            misses => write!(f, "MISS: {}", misses.join("; ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::watch::Poll;

    /// The misses of a scenario in which the agent gives this one warning.
    fn misses(scenario: &str, mut warning: Value) -> Vec<String> {
        let rest = json!({"kind": "", "severity": "critical", "summary": "", "victims": []});
        warning.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        let warnings = vec![serde_json::from_value(warning).unwrap()];
        let poll = Poll { at: Duration::ZERO, warnings, took: None, sample_age_seconds: None };
        let observed = Observed { polls: vec![poll], ..Observed::default() };
        judge(&observed, &catalogue::find(scenario, 1).unwrap().expect).misses
    }

    #[test]
    fn joint_causes_must_all_be_named_and_either_may_be_the_culprit() {
        let [a, b, other] = ["cramped-0", "cramped-1", "web-1"]
            .map(|pod| json!({"cgroup": format!("lab/{pod}/app")}));
        for (warning, expected) in [
            (json!({"contributors": [a, b]}), None),
            (json!({"culprit": b, "contributors": [a]}), None),
            (json!({"culprit": a}), Some("not every cause is named")),
            (json!({"culprit": other, "contributors": [a, b]}), Some("the wrong culprit")),
        ] {
            let misses = misses("two-limit-thrash", warning);
            let miss =
                misses.iter().find(|miss| miss.contains("named") || miss.contains("culprit"));
            assert_eq!(miss.map(String::as_str), expected);
        }
    }

    #[test]
    fn only_files_in_tmpfs_are_to_be_deleted() {
        let is_right = |scenario, advice| {
            !misses(scenario, json!({"advice": advice})).iter().any(|miss| miss.contains("advice"))
        };
        let delete = "Delete the files that lab/leaker/app keeps in tmpfs, then set a limit.";
        let restart = "Delete or restart lab/leaker/app: it has no files in tmpfs.";
        assert!(is_right("tmpfs", delete) && !is_right("tmpfs", restart));
        assert!(is_right("shared-mapping", restart) && !is_right("shared-mapping", delete));
    }
}
