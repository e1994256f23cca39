//! What the probes add to other tasks.

use std::{collections::BTreeMap, path::Path, process::Command, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use aya::sys::{Stats, enable_stats};
use foreshock_lab::{
    process::{Running, number_after},
    tools,
};

use super::{
    loads, median,
    node::Node,
    print_head,
    servers::{self, Server},
};

const ROUNDS: usize = 7;
const REQUESTS: usize = 50_000;

pub fn run(binary: &Path) -> Result<()> {
    let node = Node::new(0, false)?;
    let [.., offcputime] = servers::fetch_peers()?;
    let mut times: [Vec<_>; 3] = Default::default();
    // In turns, so that drift hits all alike.
    for _ in 0..ROUNDS {
        times[0].push(switch_time()?);
        let agent = Server::agent(binary, &node, true)?;
        times[1].push(switch_time()?);
        drop(agent);
        let mut peer = Running::quietly(&mut Command::new(&offcputime))?;
        sleep(Duration::from_secs(2));
        times[2].push(switch_time()?);
        ensure!(peer.0.try_wait()?.is_none(), "offcputime does not run on this kernel");
    }
    let times = times.map(median);
    print_head(&["with", "a context switch", "added"]);
    for (name, time) in ["nothing", "Foreshock", "offcputime"].into_iter().zip(times) {
        println!(
            "| {name} | {} ns | {} ns |",
            time.as_nanos(),
            time.saturating_sub(times[0]).as_nanos()
        );
    }
    per_program(&Server::agent(binary, &node, true)?)
}

fn switch_time() -> Result<Duration> {
    let load = loads::command("switches")?;
    let mut pinned = Command::new("taskset");
    let output =
        pinned.args(["--cpu-list", "0"]).arg(load.get_program()).args(load.get_args()).output()?;
    Ok(Duration::from_nanos(String::from_utf8(output.stdout)?.trim().parse()?))
}

/// By the kernel's BPF statistics, which are on while their descriptor is open.
fn per_program(agent: &Server) -> Result<()> {
    let file = disk_file()?;
    let statistics = enable_stats(Stats::RunTime)?;
    loads::read_directly(file.path(), REQUESTS)?;
    drop(statistics);

    let facts = agent.running.process().descriptor_facts();
    let ids: Vec<_> = facts.filter_map(|facts| number_after(&facts, "prog_id:")).collect();
    let programs = aya::programs::loaded_programs().flatten();
    let costs: BTreeMap<_, _> = programs
        .filter(|program| ids.contains(&program.id().into()) && program.run_count() > 0)
        .map(|it| {
            (String::from_utf8_lossy(it.name()).into_owned(), (it.run_time(), it.run_count()))
        })
        .collect();
    print_head(&["program", "a run", "a direct read"]);
    for (name, (time, runs)) in costs {
        let per = |count: u128| time.as_nanos() / count;
        println!("| `{name}` | {} ns | {} ns |", per(runs.into()), per(REQUESTS as u128));
    }
    Ok(())
}

/// A page on a real disk, which the temporary folder may not be.
pub fn disk_file() -> Result<tempfile::NamedTempFile> {
    let file = tempfile::NamedTempFile::new_in(tools::target())?;
    std::fs::write(&file, [1; loads::PAGE])?;
    file.as_file().sync_all()?;
    Ok(file)
}
