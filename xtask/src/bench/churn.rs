//! Lets 50,000 cgroups come and go beside 250 pods that stay, and sees what is left.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::Stdio,
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use aya::maps::{self, Map, MapData};
use foreshock_lab::process::Running;

use super::{loads, node::Node, print_head, probes::disk_file, servers::Server};

const STAYING: u32 = 250;

/// Of three cgroups each.
const PASSING: u32 = 16_800;
const AT_A_TIME: u32 = 200;

/// A dead workload keeps its series for five and a half minutes.
const SETTLING: Duration = Duration::from_secs(360);

pub fn run(binary: &Path) -> Result<()> {
    let mut node = Node::new(STAYING, false)?;
    let (agent, file) = (Server::agent(binary, &node, true)?, disk_file()?);
    let mut visitor = loads::command("visitor")?;
    visitor.arg(file.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut visitor = Running(visitor.spawn()?);
    let mut orders = visitor.0.stdin.take().context("no input")?;
    let mut echoes = BufReader::new(visitor.0.stdout.take().context("no output")?).lines();
    let mut visit = |cgroup: &Path| {
        writeln!(orders, "{}", cgroup.display())?;
        echoes.next().context("the visitor has died")??;
        anyhow::Ok(())
    };

    sleep(Duration::from_secs(70));
    print_head(&["", "resident", "descriptors", "map entries", "series", "workloads"]);
    print_state("before", &agent)?;
    let mut counters = Counters::default();
    for first in (STAYING..STAYING + PASSING).step_by(AT_A_TIME as usize) {
        (first..first + AT_A_TIME).try_for_each(|number| visit(&node.add_pod(number)?))?;
        visit(&node.first_container())?;
        // Long enough for a sample to see them.
        sleep(Duration::from_millis(1100));
        counters.check(&agent)?;
        node.keep_pods(STAYING as usize);
    }
    print_state("at the end of the churn", &agent)?;
    sleep(SETTLING);
    counters.check(&agent)?;
    print_state("six minutes later", &agent)?;
    let dropped = agent.metrics()?.sum("ebpf_dropped_updates_total", &[]).context("no probes")?;
    println!("\nNo counter fell, and {dropped} probe updates were dropped.");
    Ok(())
}

#[derive(Default)]
struct Counters(HashMap<String, f64>);

impl Counters {
    fn check(&mut self, agent: &Server) -> Result<()> {
        for (series, value) in agent.metrics()?.series() {
            let name = series.split('{').next().unwrap_or(series);
            if ["_total", "_count", "_sum", "_bucket"].iter().any(|end| name.ends_with(end)) {
                let before = self.0.insert(series.to_owned(), value);
                ensure!(before <= Some(value), "{series} fell from {before:?} to {value}");
            }
        }
        Ok(())
    }
}

fn print_state(when: &str, agent: &Server) -> Result<()> {
    let (process, metrics) = (agent.running.process(), agent.metrics()?);
    let resident = process.resident_mib().context("the agent has died")?;
    let entries = agent.maps().map(|(id, _)| entries(id)).sum::<Result<usize>>()?;
    let (descriptors, series) = (process.descriptors(), metrics.series().count());
    let workloads = metrics.sum("workloads", &[]).context("no workloads")?;
    println!("| {when} | {resident:.1} MiB | {descriptors} | {entries} | {series} | {workloads} |");
    Ok(())
}

/// The two hash maps have entries of these shapes. The arrays are always full.
fn entries(id: u32) -> Result<usize> {
    let map = Map::HashMap(MapData::from_id(id)?);
    let totals =
        maps::HashMap::<_, [u64; 3], [u64; 2]>::try_from(&map).map(|map| map.keys().count());
    let open = maps::HashMap::<_, u64, [u64; 5]>::try_from(&map).map(|map| map.keys().count());
    Ok(totals.or(open).unwrap_or(0))
}
