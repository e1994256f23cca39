//! `foreshock report`.

use std::{io::IsTerminal, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{
    review::{Period, review},
    terminal,
};
use crate::{
    detectors::Severity,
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

/// Of two equals the later is the worse, unless it only holds a warning whose cause is gone.
fn is_worse(snapshot: &Snapshot, than: &Snapshot) -> bool {
    fn gravity(snapshot: &Snapshot) -> Option<(Severity, usize, bool, &str)> {
        let finding = &snapshot.warnings.first()?.finding;
        (finding.severity > Severity::Info).then(|| {
            (
                finding.severity,
                finding.victims.len(),
                finding.time_to_stall.is_some(),
                &*finding.summary,
            )
        })
    }
    match (gravity(snapshot), gravity(than)) {
        (Some(new), Some(old)) => (new.0, new.1, new.2) >= (old.0, old.1, old.2) && new != old,
        (_, old) => old.is_none(),
    }
}
