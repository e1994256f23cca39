//! Finds the recording that a user names, and plays it.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::client::Address;
use crate::{
    outputs::replay_log::{ReplayLog, Skipped},
    recording::EXTENSION,
    replay::{Replay, Step},
};

/// `observe` sees all that happens in it.
pub fn replay(path: &Path, observe: &mut dyn FnMut(&Step)) -> Result<ReplayLog> {
    let (mut replay, mut log) = (Replay::default(), ReplayLog::default());
    let url = as_agent(path);
    let files = if url.is_some() { Vec::new() } else { files(path)? };
    let total = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    // It draws only on a terminal.
    let template =
        if total > 0 { "{wide_bar} {bytes}/{total_bytes} {eta}" } else { "{spinner} {bytes}" };
    let progress = ProgressBar::new(total)
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear);

    let download = url.into_iter().map(|url| (download(url), url.to_owned()));
    let opened = files.iter().map(|file| (open(file), file.display().to_string()));
    for (input, name) in download.chain(opened) {
        let played = input.and_then(|input| {
            replay.play(BufReader::new(progress.wrap_read(input)), &mut |step| {
                observe(&step);
                log.note(step, &name)
            })
        });
        ensure!(
            !log.is_too_large(),
            "{name} holds more warnings or breaks than a replay can list; replay fewer files at a time"
        );
        if let Err(error) = played {
            log.skipped.push(Skipped { file: name, bytes: None, reason: format!("{error:#}") });
        }
    }
    // One bad file does not cost the rest, but with nothing else it is the answer.
    match log.skipped.iter().find(|skipped| skipped.bytes.is_none()) {
        Some(Skipped { file, reason, .. }) if log.samples == 0 => {
            bail!("cannot replay {file}: {reason}")
        }
        _ => Ok(log),
    }
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        path.read_dir().with_context(|| format!("cannot read {}", path.display()))?.flatten();
    let mut files: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|file| file.extension().is_some_and(|it| it == EXTENSION))
        .collect();
    ensure!(!files.is_empty(), "{} holds no .{EXTENSION} file", path.display());
    files.sort();
    Ok(files)
}

fn open(file: &Path) -> Result<Box<dyn Read>> {
    Ok(Box::new(File::open(file)?))
}

/// Its text, if it is a URL, or a `host:9747` that is no file's name.
pub fn as_agent(path: &Path) -> Option<&str> {
    let text = path.to_str()?.trim();
    let host = text.split('/').next()?;
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    (text.contains("://") || (has_port && !path.exists())).then_some(text)
}

fn download(url: &str) -> Result<Box<dyn Read>> {
    let agent: Address = url.parse().map_err(|cause: String| anyhow!(cause))?;
    Ok(Box::new(agent.get("/recording", Duration::from_secs(30), Duration::from_secs(600))?))
}
