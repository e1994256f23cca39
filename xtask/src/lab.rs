//! `cargo xtask lab`.

use std::time::Duration;

use anyhow::{Result, ensure};
use foreshock_lab::{
    catalogue, drills,
    machine::Setup,
    scoreboard::{self, Run},
    tools::{self, Binaries},
    truth,
    watch::Extent,
};

#[derive(clap::Args)]
pub struct Options {
    /// Scenarios, or `all`; or else `truth` for the probes' accuracy, `crowds` for the cost
    /// of many threads, or a drill of the recorder: `reset` or `frozen-recorder`
    #[arg(required = true)]
    scenarios: Vec<String>,
    /// Any of 6.1, 6.12, 5.10 (cgroup v1), generic (zswap), hybrid and legacy (v1, no PSI, no eBPF)
    #[arg(long, default_value = "6.1", value_parser = Setup::find, value_delimiter = ',')]
    on: Vec<Setup>,
    /// Each seed gives a scenario other sizes and rates
    #[arg(long, default_value = "1", value_delimiter = ',')]
    seed: Vec<u64>,
    /// Seconds that a loud scenario goes on past its onset
    #[arg(long, default_value_t = 60)]
    aftermath: u64,
    /// Do not remove the cause and wait for the warning to clear
    #[arg(long)]
    skip_clearing: bool,
    /// How many guests run at a time
    #[arg(long, default_value_t = 1)]
    jobs: usize,
    /// Keep the verdicts of earlier runs, and do only the missing ones
    #[arg(long)]
    resume: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let each_setup = |drill: &dyn Fn(Setup, &Binaries) -> Result<()>| {
        options.on.iter().try_for_each(|&setup| drill(setup, &binaries()?))
    };
    match options.scenarios[0].as_str() {
        "truth" => each_setup(&|setup, binaries| {
            ensure!(truth::run(setup, binaries)?, "the agent is off the truth");
            Ok(())
        }),
        "crowds" => each_setup(&|setup, binaries| {
            ensure!(truth::crowds(setup, binaries)?, "the probes lost count");
            Ok(())
        }),
        "reset" => each_setup(&|setup, binaries| drills::reset(setup, options.seed[0], binaries)),
        "frozen-recorder" => each_setup(&drills::frozen_recorder),
        "all" => scenarios(
            &catalogue::ALL.iter().map(|(name, _)| name.to_string()).collect::<Vec<_>>(),
            options,
        ),
        _ => scenarios(&options.scenarios, options),
    }
}

fn scenarios(names: &[String], options: &Options) -> Result<()> {
    let mut runs = Vec::new();
    for &setup in &options.on {
        for name in names {
            if let Some(feature) = catalogue::find(name, 0)?.missing_on(setup) {
                eprintln!("skipping {name} on {}, which lacks {feature:?}", setup.name);
                continue;
            }
            runs.extend(options.seed.iter().map(|&seed| Run {
                scenario: name.clone(),
                setup,
                seed,
            }));
        }
    }
    ensure!(!runs.is_empty(), "nothing is left to run; choose another set-up with --on");
    let extent = Extent {
        aftermath: Duration::from_secs(options.aftermath),
        until_cleared: !options.skip_clearing,
    };
    scoreboard::run_all(&runs, options.jobs.max(1), options.resume, extent, &binaries()?);

    let file = tools::target().join("lab/scoreboard.md");
    tools::shell()?.write_file(&file, scoreboard::table(&runs)?)?;
    let passed =
        runs.iter().filter_map(Run::verdict).filter(|verdict| verdict.misses.is_empty()).count();
    println!("{passed} of {} runs met every bar; the scoreboard is {}", runs.len(), file.display());
    ensure!(passed == runs.len(), "not every run met every bar");
    Ok(())
}

fn binaries() -> Result<Binaries> {
    Ok(Binaries { guest: tools::build_guest()?, agent: tools::build_agent()? })
}
