//! `foreshock report`.

use std::{cmp::Ordering, io::IsTerminal, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{
    review::{Period, review},
    terminal,
};
use crate::{
    detectors::Severity,
    incidents::Warning,
    recording::EXTENSION,
    snapshot::{Size, Snapshot},
    views::page::{self, Occasion},
};

#[derive(clap::Args)]
pub struct Options {
    /// A record folder, one file, or a running agent such as http://127.0.0.1:9747
    path: PathBuf,

    /// Where the page goes; - is standard output [default: standard output, or
    /// foreshock-report.html if that is a terminal]
    #[arg(long, short, env = "FORESHOCK_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    period: Period,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let on_terminal = || std::io::stdout().is_terminal().then(|| "foreshock-report.html".into());
    let output = options.output.or_else(on_terminal).filter(|file| file.as_os_str() != "-");
    if let Some(file) = &output {
        let is_input =
            file.canonicalize().is_ok_and(|file| Some(file) == options.path.canonicalize().ok());
        ensure!(
            !is_input && file.extension().is_none_or(|it| it != EXTENSION),
            "--output {} would take the place of a recording",
            file.display()
        );
    }

    let mut kept = None::<(Arc<Snapshot>, Arc<Snapshot>)>;
    let timeline = review(&options.path, &options.period, Size::REPORT, |snapshot, _| {
        let worst = kept.take().map(|(worst, _)| worst).filter(|worst| !is_worse(&snapshot, worst));
        kept = Some((worst.unwrap_or_else(|| snapshot.clone()), snapshot));
    })?;
    let (worst, last) = kept.context("the recording has no sample")?;
    let skipped: Vec<_> = timeline.skipped.iter().map(ToString::to_string).collect();
    let page =
        page::render(&worst, &Occasion::Report { whole: &last.chronicle, skipped: &skipped })
            .context("the recording holds a figure that cannot be shown")?;
    match output {
        Some(file) => {
            std::fs::write(&file, page)
                .with_context(|| format!("cannot write {}", file.display()))?;
            super::say(&format!("wrote {}", file.display()));
        }
        None => terminal::print(&page)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Of two equally severe incidents the later is the worse. Within one, it is the last
/// moment with the most victims, unless that only holds a warning whose cause is gone.
fn is_worse(snapshot: &Snapshot, than: &Snapshot) -> bool {
    let [new, old] = [snapshot, than].map(|snapshot| {
        snapshot.warnings.first().filter(|warning| warning.finding.severity > Severity::Info)
    });
    let (Some(new), Some(old)) = (new, old) else { return old.is_none() };
    let harm = |it: &Warning| (it.finding.victims.len(), it.finding.time_to_stall.is_some());
    match new.finding.severity.cmp(&old.finding.severity) {
        Ordering::Equal if new.since == old.since => new != old && harm(new) >= harm(old),
        order => order.is_ge(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        detectors::{Kind, Victim},
        engine::Engine,
        incidents::example,
        sample::{Sample, units::WallTime},
        snapshot::Snapshots,
    };

    fn moment(severity: Severity, since: u64, victims: usize) -> Snapshot {
        let mut warning =
            Warning { since: WallTime(since), ..example(Kind::MemoryThrash, severity, "/a") };
        let victim =
            Victim { workload: Arc::default(), stalled: 1.0, wait_site: None, oldest_wait: None };
        warning.finding.victims = vec![victim; victims];
        let calm = Snapshots::new(0).take(Sample::default(), &Engine::default(), &[], None);
        Snapshot { warnings: vec![warning], ..Arc::into_inner(calm).unwrap() }
    }

    #[test]
    fn the_report_is_about_the_height_of_the_last_of_the_gravest_incidents() {
        use Severity::*;
        let height = moment(Critical, 10, 5);
        let later = [
            (Critical, 10, 6),
            (Critical, 99, 0),
            (Critical, 10, 5),
            (Critical, 10, 4),
            (Warning, 99, 9),
            (Info, 99, 9),
        ];
        let is_chosen = later
            .map(|(severity, since, victims)| is_worse(&moment(severity, since, victims), &height));
        assert_eq!(is_chosen, [true, true, false, false, false, false]);
    }
}
