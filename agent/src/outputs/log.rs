//! The log. Names and sentences that hold them go into fields, which are escaped.

use std::{
    io::{self, Write},
    time::Duration,
};

use tracing::{Level, info, warn};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use crate::{
    detectors::Severity,
    history::NOTABLE_STALL,
    incidents::Change,
    sample::{
        SourceState,
        units::{Uptime, two_decimals},
    },
    snapshot::{Event, Snapshot, status::STALLS},
    wording::{kubernetes, printable_json},
};

/// Stalling workloads are listed this often at most, and only the worst few.
const STALL_INTERVAL: Duration = Duration::from_secs(60);
const STALLS_LISTED: usize = 3;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Standard error can be a pipe that nobody drains, so a thread of its own writes
/// the lines, and drops them when it cannot. Dropping the guard flushes.
pub fn start(format: Format, level: Level) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(256).thread_name("log").finish(Stderr);
    let builder =
        tracing_subscriber::fmt().with_writer(writer).with_max_level(level).with_target(false);
    match format {
        Format::Text => builder.init(),
        Format::Json => builder.json().flatten_event(true).init(),
    }
    guard
}

/// Takes whole lines. The text format has escaped the controls that JSON leaves as they are.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(printable_json(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says what has changed, once.
#[derive(Default)]
pub struct ChangeLog {
    down: Vec<String>,
    stalls_listed_at: Option<Uptime>,
    has_logged_previous_boot: bool,
}

impl ChangeLog {
    pub fn write(&mut self, snapshot: &Snapshot) {
        self.sources(&snapshot.node.sources);
        if let Some(boot) = snapshot.previous_boot().filter(|_| !self.has_logged_previous_boot) {
            let warning = &boot.warning;
            let culprit = warning.culprit_label();
            let (kind, summary) = (warning.kind.name(), warning.summary.raw());
            warn!(ended_at = %boot.ended_at, kind, culprit, summary, "the previous boot ended uncleanly under a warning");
            self.has_logged_previous_boot = true;
        }
        snapshot.events.iter().for_each(event);
        self.stalls(snapshot);
    }

    fn sources(&mut self, sources: &[SourceState]) {
        for SourceState { name, problem } in sources {
            let (name, problem) = (name.name(), problem.as_ref().map(ToString::to_string));
            match (problem, self.down.iter().position(|down| down == name)) {
                (Some(problem), None) => {
                    warn!(source = name, problem, "a source is missing");
                    self.down.push(name.to_owned());
                }
                (None, Some(index)) => {
                    info!(source = name, "a source is back");
                    self.down.swap_remove(index);
                }
                _ => {}
            }
        }
    }

    fn stalls(&mut self, snapshot: &Snapshot) {
        let now = snapshot.node.at;
        if self.stalls_listed_at.is_some_and(|at| now.since(at) < STALL_INTERVAL) {
            return;
        }
        for activity in snapshot
            .busiest
            .iter()
            .take(STALLS_LISTED)
            .filter(|activity| activity.stalled() >= NOTABLE_STALL)
        {
            let rates = STALLS
                .iter()
                .filter_map(|&(counter, _, words)| Some((activity.rate(counter)?, words)));
            let why = rates.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, words)| words);
            info!(
                cgroup = activity.workload.cgroup,
                why,
                stalled = two_decimals(activity.stalled()),
                "a workload is stalling"
            );
            self.stalls_listed_at = Some(now);
        }
    }
}

fn event(Event { change, warning }: &Event) {
    let (kind, severity) = (warning.kind.name(), warning.severity.name());
    let culprit = warning.culprit_label();
    let (summary, advice) = (warning.summary.raw(), warning.advice.raw());
    let owner = warning.culprit_spec.as_deref().map(|spec| kubernetes::spec(spec).raw().to_owned());
    match (change, warning.severity) {
        (Change::Cleared, _) => info!(kind, culprit, "warning cleared"),
        (Change::Eased, _) => info!(kind, severity, culprit, "warning eased"),
        (_, Severity::Info) => {
            info!(kind, severity, culprit, owner, summary, advice, "warning raised")
        }
        _ => warn!(kind, severity, culprit, owner, summary, advice, "warning raised"),
    }
}
