//! `foreshock replay`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use super::{
    input,
    terminal::{self, Json},
};

#[derive(clap::Args)]
pub struct Options {
    /// A record folder, one file, or a running agent such as http://127.0.0.1:9747
    path: PathBuf,

    #[command(flatten)]
    format: Json,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let log = input::replay(&options.path, &mut |_| {})?;
    match options.format.json {
        true => terminal::print_json(&serde_json::to_string_pretty(&log)?)?,
        false => terminal::print(&log.to_string())?,
    }
    Ok(ExitCode::SUCCESS)
}
