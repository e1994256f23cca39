//! The agent, node_exporter and cAdvisor side by side, each scraped every 15 s.

use std::{
    collections::BTreeMap,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use foreshock_lab::scrape::Metrics;

use super::{median, millis, node::Node, print_head, servers::Server, timed};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);

pub fn run(agent: &Path, sizes: &[u32], scrapes: u32) -> Result<()> {
    print_head(&["pods", "state", "program", "CPU", "resident", "maps", "scrape", "series"]);
    for (&pods, busy) in sizes.iter().flat_map(|pods| [(pods, false), (pods, true)]) {
        let node = Node::new(pods, busy)?;
        let agents = [Server::agent(agent, &node, true)?, Server::agent(agent, &node, false)?];
        let servers: Vec<_> = agents.into_iter().chain(Server::peers(&node)?).collect();
        // Start-up reads every cgroup, and each limit for the first seconds.
        sleep(2 * SCRAPE_INTERVAL);
        for (server, cost) in servers.iter().zip(measure(&servers, scrapes)?) {
            let state = if busy { "busy" } else { "idle" };
            println!("| {pods} | {state} | {} | {cost} |", server.name);
        }
    }
    Ok(())
}

fn measure(servers: &[Server], scrapes: u32) -> Result<Vec<String>> {
    let cpu_time = |server: &Server| server.running.process().cpu_time();
    let (before, started): (Vec<_>, _) = (servers.iter().map(cpu_time).collect(), Instant::now());
    let mut results = vec![(Vec::new(), Vec::new()); servers.len()];
    for round in 1..=scrapes {
        for (server, (times, last)) in servers.iter().zip(&mut results) {
            let (time, body) = timed(|| server.get("/metrics"))?;
            times.push(time);
            *last = body;
        }
        sleep((round * SCRAPE_INTERVAL).saturating_sub(started.elapsed()));
    }
    let (after, elapsed): (Vec<_>, _) = (servers.iter().map(cpu_time).collect(), started.elapsed());
    let cost = |(index, (times, body)): (usize, (Vec<_>, _))| {
        let server = &servers[index];
        let cpu = after[index].saturating_sub(before[index]).div_duration_f64(elapsed) * 100.0;
        let resident = server.running.process().resident_mib().context("a server has died")?;
        let maps = match server.maps().collect::<BTreeMap<_, _>>().values().sum::<u64>() {
            0 => "-".to_owned(),
            bytes => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        };
        let (scrape, series) =
            (millis(median(times)), Metrics(String::from_utf8(body)?).series().count());
        Ok(format!("{cpu:.2}% | {resident:.1} MiB | {maps} | {scrape} | {series}"))
    };
    results.into_iter().enumerate().map(cost).collect()
}
