//! Everything that runs inside a guest beside the agent: its init, its workloads
//! and the ground-truth checks.

mod cgroups;
mod devices;
mod init;
mod jobs;
mod load;
mod peers;
mod scale;
#[expect(unsafe_code, reason = "maps files, forks, swaps and freezes filesystems")]
mod sys;
mod taskstats;
mod truth;
mod work;

use anyhow::{Result, bail, ensure};
use foreshock_lab::plan::{Plan, Signal};

fn main() {
    if let Err(error) = run() {
        Signal::Failed(format!("{error:#}")).send();
        std::process::exit(1);
    }
}

fn run() -> Result<()> {
    // These workloads would freeze a real machine, which has no plan at its root.
    let Ok(plan) = std::fs::read("/plan.json") else {
        bail!("this program runs only in a lab guest")
    };
    let plan: Plan = serde_json::from_slice(&plan)?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["init"] => {
            ensure!(std::process::id() == 1, "init must be the first process");
            init::run(&plan)
        }
        ["actor", index] => work::act(&plan.actors[index.parse::<usize>()?], &plan),
        ["compile"] => load::compile(),
        ["job", job] => jobs::run(&serde_json::from_str(job)?),
        _ => bail!("unknown arguments {arguments:?}"),
    }
}
