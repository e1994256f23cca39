//! How long users wait: for start-up, for each endpoint and for each command.

use std::{fs, path::Path, process::Command, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{median, millis, node::Node, print_head, servers::Server, timed};

const RECORDED: Duration = Duration::from_secs(30);

pub fn run(agent: &Path, sizes: &[u32]) -> Result<()> {
    let columns: Vec<_> = sizes.iter().map(|&pods| measure(agent, pods)).collect::<Result<_>>()?;
    let heads: Vec<_> = sizes.iter().map(|pods| format!("{pods} pods")).collect();
    print_head(&[""].into_iter().chain(heads.iter().map(String::as_str)).collect::<Vec<_>>());
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|column| column[row].1.as_str()).collect();
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

fn measure(binary: &Path, pods: u32) -> Result<Vec<(String, String)>> {
    let (node, mut rows) = (Node::new(pods, true)?, Vec::new());
    let mut note = |name: &str, value| rows.push((name.to_owned(), value));
    let (start_up, agent) = timed(|| Server::agent(binary, &node, true))?;
    let peak = agent.running.process().peak_mib().context("the agent has died")?;
    note(
        "start-up to the first scrape",
        format!("{}, {peak:.0} MiB at its peak", millis(start_up)),
    );
    sleep(RECORDED);

    let typical = |work: &dyn Fn() -> Result<Vec<u8>>| {
        let times = (0..5).map(|_| Ok(timed(work)?.0)).collect::<Result<_>>();
        times.map(median).map(millis)
    };
    for path in ["/metrics", "/status", "/status.txt", "/", "/healthz", "/recording"] {
        note(&format!("`GET {path}`"), typical(&|| agent.get(path))?);
    }
    let foreshock = |arguments: &[&str]| {
        let output = Command::new(binary).args(arguments).output()?;
        // `status` and `doctor` put their verdict in the exit code.
        let failure = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success() || !output.stdout.is_empty(), "{arguments:?}: {failure}");
        Ok(output.stdout)
    };
    let path = |name| node.root.path().join(name).display().to_string();
    note("`status`", typical(&|| foreshock(&["status", "--url", &agent.url]))?);
    note("`doctor`", millis(timed(|| foreshock(&["doctor", "--host-root", &path("")]))?.0));

    // An hour is made of copies. Each opens with a checkpoint, which an hour of one run
    // has only every ten minutes.
    let (recording, hour) = (agent.get("/recording")?, path("hour"));
    fs::write(&hour, &recording)?;
    let replay: serde_json::Value =
        serde_json::from_slice(&foreshock(&["replay", "--json", &hour])?)?;
    let seconds = replay["samples"].as_f64().context("the replay counts no samples")?;
    note("recorded", format!("{:.1} KiB/s", recording.len() as f64 / 1024.0 / seconds));
    fs::write(&hour, recording.repeat((3600.0 / seconds).ceil() as usize))?;
    drop(agent);
    note("`replay` of an hour", millis(timed(|| foreshock(&["replay", "--json", &hour]))?.0));
    Ok(rows)
}
