//! `foreshock status`.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    client::{self, Address, Client},
    terminal::{self, Json},
};
use crate::views::{Verdict, text};

#[derive(clap::Args)]
pub struct Options {
    /// The same as --url
    agent: Option<Address>,

    #[command(flatten)]
    client: client::Connection,

    #[command(flatten)]
    format: Json,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let client = Client::new(&options.client, options.agent);
    let (status, json) = client.status(if options.format.json { "" } else { "?all" })?;
    match options.format.json {
        true => terminal::print_json(&String::from_utf8_lossy(&json))?,
        false => terminal::print(&text::render(&status, terminal::width()))?,
    }
    Ok(ExitCode::from(Verdict::of(&status).state as u8))
}
