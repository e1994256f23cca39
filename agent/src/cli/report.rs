//! `foreshock report`.

use std::{
    cmp::{Ordering, Reverse},
    io::IsTerminal,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use super::{
    review::{Period, review},
    terminal,
};
use crate::{
    recording::EXTENSION,
    snapshot::{Size, Snapshot, Warning},
    views::page::{self, Mode},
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
    let log = review(&options.path, &options.period, Size::REPORT, |snapshot| {
        let worst = kept.take().map(|(worst, _)| worst).filter(|worst| !is_worse(&snapshot, worst));
        kept = Some((worst.unwrap_or_else(|| snapshot.clone()), snapshot));
    })?;
    let (worst, last) = kept.context("the recording has no sample")?;
    let skipped: Vec<_> = log.skipped.iter().map(ToString::to_string).collect();
    let page = page::render(&worst, &Mode::Report { whole: &last.timeline, skipped: &skipped })
        .context("the recording holds a figure that cannot be shown")?;
    match output {
        Some(file) => {
            std::fs::write(&file, page)
                .with_context(|| format!("cannot write {}", file.display()))?;
            terminal::say(&format!("wrote {}", file.display()));
        }
        None => terminal::print(&page)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Of two equally severe incidents the later is the worse. Within one, it is the last moment with
/// the most victims and the nearest stall. A moment after the cause has stopped never counts.
fn is_worse(snapshot: &Snapshot, than: &Snapshot) -> bool {
    let [new, old] = [snapshot, than].map(|it| it.warnings.first().filter(|it| it.is_alarm()));
    let (Some(new), Some(old)) = (new, old) else { return old.is_none() };
    let harm = |it: &Warning| (it.victims.len(), it.seconds_to_stall.map(Reverse));
    // A warning's words stand for some seconds after its last finding, and are then the same.
    let is_fresh = !new.has_stopped && new != old;
    match new.severity.cmp(&old.severity) {
        Ordering::Equal if new.since == old.since => is_fresh && harm(new) >= harm(old),
        order => !new.has_stopped && order.is_ge(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        detectors::Severity,
        engine::Engine,
        kinds::Kind,
        sample::{Sample, units::WallTime},
        snapshot::{Snapshots, Victim},
    };

    fn moment(severity: Severity, since: u64, victims: usize) -> Snapshot {
        let warning = Warning {
            since: WallTime(since),
            victims: vec![Victim::default(); victims],
            ..Warning::example(Kind::MemoryThrash, severity, "/a")
        };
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
