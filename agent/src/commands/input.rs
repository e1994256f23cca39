//! Finds the recording that a user names, and plays it.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    outputs::timeline::{Skipped, Timeline},
    recording::{EXTENSION, Playback},
};

pub fn replay(path: &Path) -> Result<Timeline> {
    let (mut playback, mut timeline) = (Playback::default(), Timeline::default());
    let url = agent_url(path);
    let files = if url.is_some() { Vec::new() } else { files(path)? };
    let total = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    // It draws only on a terminal.
    let template =
        if total > 0 { "{wide_bar} {bytes}/{total_bytes} {eta}" } else { "{spinner} {bytes}" };
    let progress = ProgressBar::new(total)
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear);

    let download = url.into_iter().map(|url| (download(&url), url));
    let opened = files.iter().map(|file| (open(file), file.display().to_string()));
    for (input, name) in download.chain(opened) {
        let played = input.and_then(|input| {
            playback.play(BufReader::new(progress.wrap_read(input)), &mut |happening| {
                timeline.note(happening, &name)
            })
        });
        ensure!(
            !timeline.is_overfull(),
            "{name} holds more warnings or breaks than a replay can list; replay fewer files at a time"
        );
        if let Err(error) = played {
            timeline.skipped.push(Skipped {
                file: name,
                bytes: None,
                reason: format!("{error:#}"),
            });
        }
    }
    // One bad file does not cost the rest, but with nothing else it is the answer.
    match timeline.skipped.iter().find(|skipped| skipped.bytes.is_none()) {
        Some(Skipped { file, reason, .. }) if timeline.samples == 0 => {
            bail!("cannot replay {file}: {reason}")
        }
        _ => Ok(timeline),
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

/// People paste `host:9747`, or the address of whichever page they have open.
fn agent_url(path: &Path) -> Option<String> {
    let text = path.to_str()?.trim().trim_end_matches('/');
    let has_port = text
        .split('/')
        .next()?
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = match text.contains("://") {
        true => text.to_owned(),
        false => (has_port && !path.exists()).then(|| format!("http://{text}"))?,
    };
    let base = ["/recording", "/status", "/metrics"].iter().find_map(|page| url.strip_suffix(page));
    Some(format!("{}/recording", base.unwrap_or(&url)))
}

fn download(url: &str) -> Result<Box<dyn Read>> {
    ensure!(url.to_ascii_lowercase().starts_with("http://"), "an agent speaks plain http://");
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_recv_response(Some(Duration::from_secs(30)))
        .timeout_recv_body(Some(Duration::from_secs(600)));
    let response = config.build().new_agent().get(url).call()?;
    let (status, body) = (response.status(), response.into_body().into_reader());
    if !status.is_success() {
        let mut reason = Vec::new();
        body.take(200).read_to_end(&mut reason)?;
        bail!("{status}: {}", String::from_utf8_lossy(&reason).trim());
    }
    Ok(Box::new(body))
}
