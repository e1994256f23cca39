//! `foreshock doctor`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::builder::BoolishValueParser;

use super::terminal::{self, Json};
use crate::cli::diagnosis::{Diagnosis, Observations};

#[derive(clap::Args)]
pub struct Options {
    /// Where the host's proc, sys and var/log are
    #[arg(long, env = "FORESHOCK_HOST_ROOT", value_name = "DIR", default_value = "/")]
    host_root: PathBuf,

    /// Judge the node as an agent with --no-ebpf would see it
    #[arg(long, env = "FORESHOCK_NO_EBPF", value_parser = BoolishValueParser::new())]
    no_ebpf: bool,

    #[command(flatten)]
    format: Json,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let diagnosis = Diagnosis::of(&Observations::gather(&options.host_root, !options.no_ebpf)?);
    match options.format.json {
        true => terminal::print_json(&serde_json::to_string_pretty(&diagnosis)?)?,
        false => terminal::print(&diagnosis.text(terminal::width()))?,
    }
    Ok(ExitCode::SUCCESS)
}
