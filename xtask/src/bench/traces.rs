//! How well the forecast does on real memory use. Each trace is played as a healthy node, as a node
//! that is too small, and as a node on which a leak is added to one service.

use std::{collections::BTreeMap, fmt::Write, path::Path, time::SystemTime};

use anyhow::{Context, Result, ensure};
use foreshock_lab::tools;
use serde_json::Value;
use xshell::cmd;

use super::print_head;

const HOUR: u64 = 3600;

/// The share of the node that the highest peak takes: on a healthy node, and before a leak.
const HEALTHY_PEAK: f64 = 0.9;
const PEAK_BEFORE_LEAK: f64 = 0.8;

/// A node that is too small has enough memory for this share of the time.
const FITS: f64 = 0.98;

/// Each leak would fill the node in so many hours if all else stayed level, and begins at this
/// share of the trace.
const LEAKS: [(u64, f64); 4] = [(2, 0.7), (8, 0.5), (36, 0.3), (36, 0.5)];
const HELD_BEFORE_LEAK: u64 = 20 << 20;

/// For each Unix time, what each workload holds. A time at which nothing ran is there too.
#[derive(Clone)]
struct Trace {
    steps: BTreeMap<u64, BTreeMap<usize, u64>>,
    /// In the order of their first rows.
    names: Vec<String>,
}

/// A warning that was raised or escalated above `info`.
struct Notification {
    time: u64,
    is_page: bool,
    culprit: Option<String>,
}

pub fn run(agent: &Path, folder: &Path) -> Result<()> {
    let mut files = tools::shell()?.read_dir(std::path::absolute(folder)?)?;
    files.retain(|file| file.to_string_lossy().ends_with(".csv.xz"));
    ensure!(!files.is_empty(), "{} holds no .csv.xz file", folder.display());
    let read =
        |file: &Path| Trace::read(file).with_context(|| format!("cannot read {}", file.display()));
    let traces: Vec<_> = files.iter().map(|file| read(file.as_path())).collect::<Result<_>>()?;
    print_head(&["node", "result"]);
    println!("| healthy, with peaks at 90% of the memory | {} |", healthy(agent, &traces)?);
    println!("| too small | {} |", too_small(agent, &traces)?);
    println!("| with a leak of 2 to 36 hours | {} |", leaking(agent, &traces)?);
    Ok(())
}

fn healthy(agent: &Path, traces: &[Trace]) -> Result<String> {
    let (mut sent, mut seconds) = (Vec::new(), 0);
    for trace in traces {
        sent.extend(trace.backtest(agent, trace.peak() / HEALTHY_PEAK)?);
        let times = || trace.steps.keys();
        seconds += times().next_back().zip(times().next()).map_or(0, |(last, first)| last - first);
    }
    let (pages, days) = (sent.iter().filter(|it| it.is_page).count(), seconds as f64 / 86_400.0);
    Ok(format!("{} warnings and {pages} pages in {days:.0} node-days", sent.len() - pages))
}

/// An outage begins when the memory runs out after more than an hour in which it did not. A page
/// in the six hours before that is ahead.
fn too_small(agent: &Path, traces: &[Trace]) -> Result<String> {
    let (mut pages, mut outages, mut ahead) = (0, 0, 0);
    for trace in traces {
        let mut sums: Vec<_> = trace.sums().map(|(_, sum)| sum).collect();
        sums.sort_unstable();
        let memory = sums[(sums.len() as f64 * FITS) as usize];
        let mut sent = trace.backtest(agent, memory as f64)?;
        sent.retain(|it| it.is_page);
        pages += sent.len();
        let mut last_short = None;
        for (time, _) in trace.sums().filter(|(_, sum)| *sum >= memory) {
            if last_short.replace(time).is_none_or(|last| time - last > HOUR) {
                let before = time.saturating_sub(6 * HOUR)..time;
                outages += 1;
                ahead += usize::from(sent.iter().any(|page| before.contains(&page.time)));
            }
        }
    }
    Ok(format!("{pages} pages for {outages} outages, {ahead} of which were paged ahead"))
}

fn leaking(agent: &Path, traces: &[Trace]) -> Result<String> {
    let (mut leaks, mut early, mut paged, mut innocent) = (0, 0, 0, 0);
    for trace in traces {
        let memory = trace.peak() / PEAK_BEFORE_LEAK;
        let always_runs = |index: &usize| trace.steps.values().all(|step| step.contains_key(index));
        let mut services = (0..trace.names.len()).filter(always_runs);
        for (hours, share) in LEAKS {
            // Where no service runs throughout, the leak is a workload of its own.
            let leaker = services.next().unwrap_or(trace.names.len());
            let Some((node, began, stall)) = trace.with_leak(leaker, memory, hours, share) else {
                continue;
            };
            let mut sent = node.backtest(agent, memory)?;
            sent.retain(|it| it.time >= began && it.culprit.is_some());
            let (right, wrong): (Vec<_>, Vec<_>) =
                sent.iter().partition(|it| it.culprit.as_ref() == Some(&node.names[leaker]));
            let runway_left = |it: &Notification| (stall - it.time) as f64 / (stall - began) as f64;
            leaks += 1;
            early += usize::from(right.iter().any(|it| runway_left(it) >= 0.4));
            paged += usize::from(right.iter().any(|it| it.is_page && stall - it.time >= 300));
            innocent += usize::from(!wrong.is_empty());
        }
    }
    Ok(format!(
        "of {leaks} leaks, {early} named with 40% of the runway left, {paged} paged 5 minutes ahead, \
         {innocent} blamed an innocent"
    ))
}

impl Trace {
    fn read(file: &Path) -> Result<Self> {
        let shell = tools::shell()?;
        let text = cmd!(shell, "xz --decompress --stdout {file}").read()?;
        let (mut steps, mut indexes) = (BTreeMap::<u64, BTreeMap<_, _>>::new(), BTreeMap::new());
        let mut names = Vec::new();
        for line in text.lines().skip(1) {
            let cells: Result<[_; 3], _> = line.split(',').collect::<Vec<_>>().try_into();
            let [time, name, held] = cells.ok().context("expected time,workload,memory_bytes")?;
            let index = *indexes.entry(name).or_insert(names.len());
            names.extend((index == names.len()).then(|| name.to_owned()));
            steps.entry(time.parse()?).or_default().insert(index, held.parse()?);
        }
        let times: Vec<_> = steps.keys().copied().collect();
        let interval =
            times.array_windows().map(|[a, b]| b - a).min().context("it has one time")?;
        for time in (times[0]..times[times.len() - 1]).step_by(interval as usize) {
            steps.entry(time).or_default();
        }
        Ok(Self { steps, names })
    }

    fn sums(&self) -> impl Iterator<Item = (u64, u64)> {
        self.steps.iter().map(|(time, step)| (*time, step.values().sum()))
    }

    fn peak(&self) -> f64 {
        self.sums().map(|(_, sum)| sum).max().unwrap_or(0) as f64
    }

    /// The trace up to the stall, when the leak began, and the stall. `None` if it never stalls.
    fn with_leak(
        &self,
        leaker: usize,
        memory: f64,
        hours: u64,
        share: f64,
    ) -> Option<(Self, u64, u64)> {
        let (began, sum) = self.sums().nth((self.steps.len() as f64 * share) as usize)?;
        let per_second = (memory - sum as f64) / (hours * HOUR) as f64;
        let mut node = self.clone();
        node.names.push("leaker".to_owned());
        for (time, step) in &mut node.steps {
            let leaked = (time.saturating_sub(began) as f64 * per_second) as u64;
            *step.entry(leaker).or_default() += HELD_BEFORE_LEAK + leaked;
        }
        let (stall, _) = node.sums().find(|(_, sum)| *sum as f64 >= memory)?;
        node.steps.split_off(&stall);
        Some((node, began, stall))
    }

    fn backtest(&self, agent: &Path, memory: f64) -> Result<Vec<Notification>> {
        let mut csv = "time,workload,memory_bytes\n".to_owned();
        for (time, step) in &self.steps {
            step.iter()
                .try_for_each(|(it, held)| writeln!(csv, "{time},{},{held}", self.names[*it]))?;
        }
        let (shell, memory) = (tools::shell()?, (memory as u64).to_string());
        let report =
            cmd!(shell, "{agent} backtest - --memory {memory} --json").stdin(csv).read()?;
        let report: Value = serde_json::from_str(&report)?;
        let warnings = report["warnings"].as_array().context("the report has no warnings")?.iter();
        let is_sent = |it: &&Value| {
            (it["change"] == "raised" || it["change"] == "escalated") && it["severity"] != "info"
        };
        let notification = |it: &Value| {
            let at = humantime::parse_rfc3339(it["at"].as_str().context("a warning has no time")?)?;
            Ok(Notification {
                time: at.duration_since(SystemTime::UNIX_EPOCH)?.as_secs(),
                is_page: it["severity"] == "critical",
                culprit: it["culprit"]["cgroup"].as_str().map(str::to_owned),
            })
        };
        warnings.filter(is_sent).map(notification).collect()
    }
}
