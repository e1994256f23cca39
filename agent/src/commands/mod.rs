//! The command line.

mod input;
mod replay;
mod run;

use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, error::ErrorKind};

/// Warns before a Linux or Kubernetes node locks up, and names the workload.
#[derive(Parser)]
#[command(name = "foreshock", version)]
enum Command {
    /// Run the agent
    Run(run::Options),
    /// Run the detectors over a recording, and print the warnings
    Replay(replay::Options),
}

/// A unit file or a pod spec leaves a variable empty to mean that it is not set.
fn parse() -> Result<Command, clap::Error> {
    let is_empty = |flag: &Arg| {
        flag.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty())
    };
    let command = Command::command().mut_subcommands(|command| {
        command.mut_args(|flag| if is_empty(&flag) { flag.env(None) } else { flag })
    });
    Command::from_arg_matches(&command.try_get_matches()?)
}

pub fn main() -> ExitCode {
    let command = match parse() {
        Ok(command) => command,
        Err(error)
            if !error.use_stderr()
                || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => {
            // One line, since it may be all that a crash-looping pod's log shows.
            let text = error.to_string();
            let lines = text
                .lines()
                .map(str::trim)
                .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            let cause = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ");
            eprintln!("foreshock: {} (see --help)", cause.trim_start_matches("error: "));
            return ExitCode::from(2);
        }
    };
    let result = match command {
        Command::Run(options) => run::run(options),
        Command::Replay(options) => replay::run(&options),
    };
    result.unwrap_or_else(|error| {
        eprintln!("foreshock: {}", crate::outputs::timeline::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}
