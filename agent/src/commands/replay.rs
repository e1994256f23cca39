//! `foreshock replay`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::builder::BoolishValueParser;

use super::input;

#[derive(clap::Args)]
pub struct Options {
    /// A record folder, one file, or a running agent such as http://127.0.0.1:9747
    path: PathBuf,

    /// Print one JSON document
    #[arg(long, env = "FORESHOCK_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let timeline = input::replay(&options.path)?;
    let text = if options.json {
        serde_json::to_string_pretty(&timeline)? + "\n"
    } else {
        timeline.to_string()
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
