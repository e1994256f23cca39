//! The command line.

mod backtest;
mod client;
mod diagnosis;
mod doctor;
mod examples;
mod input;
mod prometheus;
mod replay;
mod report;
mod review;
mod run;
mod sampler;
mod status;
mod steps;
mod terminal;
mod top;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, error::ErrorKind};
use terminal::say;

use crate::views::State;

/// Warns before a Linux or Kubernetes node locks up, and names the workload.
#[derive(Parser)]
#[command(name = "foreshock", version, after_help = examples::ALL)]
enum Command {
    /// Run the agent
    #[command(after_help = examples::RUN)]
    Run(Box<run::Options>),
    /// Say what is wrong, who is doing it, how long there is, and what to do
    #[command(after_help = examples::STATUS)]
    Status(status::Options),
    /// Watch a node's workloads live, or step through a recording
    #[command(after_help = examples::TOP)]
    Top(top::Options),
    /// Run the detectors over a recording, and print the warnings
    #[command(after_help = examples::REPLAY)]
    Replay(replay::Options),
    /// Turn a recording into one self-contained HTML page
    #[command(after_help = examples::REPORT)]
    Report(report::Options),
    /// Say what the agent would have said of the memory use in Prometheus or in a CSV file
    #[command(after_help = examples::BACKTEST)]
    Backtest(Box<backtest::Options>),
    /// Check what this kernel and these privileges can show, and how to get the rest
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Options),
    /// Print completions for a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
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
    // For `status`, 1 and 2 say that the node is in trouble.
    let is_status = std::env::args_os().nth(1).is_some_and(|command| command == "status");
    let failure = |code| ExitCode::from(if is_status { State::Unknown as u8 } else { code });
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
            say(&format!("{} (see --help)", cause.trim_start_matches("error: ")));
            return failure(2);
        }
    };
    let result = match command {
        Command::Run(options) => run::run(*options),
        Command::Status(options) => status::run(options),
        Command::Top(options) => top::run(&options),
        Command::Replay(options) => replay::run(&options),
        Command::Report(options) => report::run(options),
        Command::Backtest(options) => backtest::run(&options),
        Command::Doctor(options) => doctor::run(&options),
        Command::Completions { shell } => completions(shell),
    };
    result.unwrap_or_else(|error| {
        say(&format!("{error:#}"));
        failure(1)
    })
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "foreshock", &mut script);
    terminal::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
