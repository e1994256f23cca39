//! Runs many scenarios, and sets their verdicts in one table.

use std::{
    fmt::Write,
    fs,
    path::PathBuf,
    sync::{Mutex, RwLock},
    thread,
    time::Duration,
};

use anyhow::Result;

use crate::{
    catalogue,
    judge::{self, Verdict},
    machine::Setup,
    peers,
    plan::{Load, Work},
    scenario::{Expect, Pace},
    tools::{self, Binaries},
    watch::Extent,
};

/// Guests that boot together would compete for the host's CPUs.
const BETWEEN_BOOTS: Duration = Duration::from_secs(23);

#[derive(Clone)]
pub struct Run {
    pub scenario: String,
    pub setup: Setup,
    pub seed: u64,
}

impl Run {
    fn file(&self) -> PathBuf {
        tools::target()
            .join(format!("lab/{}-{}-{}.json", self.scenario, self.setup.name, self.seed))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        serde_json::from_slice(&fs::read(self.file()).ok()?).ok()
    }

    /// It takes all of the host's CPUs, and would make other guests late.
    fn needs_the_host(&self) -> bool {
        let is_cpu_bound =
            |work: &Work| matches!(work, Work::Parallel { load: Load::Spin | Load::Compile, .. });
        catalogue::find(&self.scenario, self.seed).is_ok_and(|scenario| {
            scenario.plan.actors.iter().any(|actor| is_cpu_bound(&actor.work))
        })
    }
}

/// Keeps each verdict as it comes. With `resume`, a run that has one is not repeated.
pub fn run_all(runs: &[Run], jobs: usize, resume: bool, extent: Extent, binaries: &Binaries) {
    let mut due: Vec<_> = runs.iter().filter(|run| !resume || run.verdict().is_none()).collect();
    due.sort_by_key(|run| run.needs_the_host());
    let (total, queue, host) = (due.len(), Mutex::new((1..).zip(due)), RwLock::new(()));
    let next = || {
        let mut queue = queue.lock().expect("nothing panics under the lock");
        let next = queue.next();
        if next.is_some_and(|(number, _)| number > 1) && jobs > 1 {
            thread::sleep(BETWEEN_BOOTS);
        }
        next
    };
    let work = || {
        while let Some((number, run)) = next() {
            let _alone = run.needs_the_host().then(|| host.write());
            let _beside_others = (!run.needs_the_host()).then(|| host.read());
            let title = format!(
                "[{number}/{total}] {} on {}, seed {}",
                run.scenario, run.setup.name, run.seed
            );
            eprintln!("{title}: booting");
            let _ = fs::remove_file(run.file());
            let verdict = judge::run(&run.scenario, run.setup, run.seed, extent, true, binaries)
                .and_then(|verdict| {
                    fs::write(run.file(), serde_json::to_vec_pretty(&verdict)?)?;
                    Ok(verdict.to_string())
                });
            println!("{title}\n{}\n", verdict.unwrap_or_else(|error| format!("FAILED: {error:#}")));
        }
    };
    thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
}

/// In Markdown.
pub fn table(runs: &[Run]) -> Result<String> {
    let own = [
        "scenario",
        "set-up",
        "seed",
        "onset",
        "warning",
        "critical",
        "forecast",
        "culprit",
        "failed scrapes",
    ];
    let columns = [&own[..], &peers::NAMES, &["node_exporter's failed scrapes", "misses"]].concat();
    let mut table = format!("| {} |\n|{}\n", columns.join(" | "), "---|".repeat(columns.len()));
    for run in runs {
        let Some(verdict) = run.verdict() else { continue };
        let expect = catalogue::find(&run.scenario, run.seed)?.expect;
        let time = |at: Option<f64>| match (at, verdict.onset, &expect) {
            (None, ..) => "-".to_owned(),
            (Some(_), Some(_), Expect::Loud { pace: Pace::Gradual, .. })
                if verdict.lead(at) >= Some(0.0) =>
            {
                format!("{:.0}%", verdict.lead(at).unwrap_or_default() * 100.0)
            }
            (Some(at), Some(onset), Expect::Loud { .. }) => format!("{:+.0} s", at - onset),
            (Some(at), ..) => format!("at {at:.0} s"),
        };
        let is_gradual = matches!(expect, Expect::Loud { pace: Pace::Gradual, .. });
        let mut cells = vec![
            run.scenario.clone(),
            run.setup.name.to_owned(),
            run.seed.to_string(),
            verdict.onset.map_or("-".to_owned(), |onset| format!("{onset:.0} s")),
            time(verdict.first.as_ref().map(|(at, _)| *at)),
            time(verdict.critical),
            verdict
                .forecast_error
                .filter(|_| is_gradual)
                .map_or("-".to_owned(), |error| format!("{:+.0}%", error * 100.0)),
            verdict.culprit().unwrap_or("-").to_owned(),
            verdict.failed_scrapes.to_string(),
        ];
        cells.extend(peers::NAMES.map(|name| time(verdict.peers.get(name).copied())));
        cells.extend([verdict.failed_exporter_scrapes.to_string(), verdict.misses.join("; ")]);
        writeln!(table, "| {} |", cells.join(" | "))?;
    }
    Ok(table)
}
