//! An opened row: why the workload stalls, where it waits, and its processes.

use std::time::Duration;

use ratatui::text::Line;

use super::lines::labelled;
use crate::{
    snapshot::status::{STALLS, Usage},
    views::facts::Fact,
    wording::{percent, stuck},
};

pub fn lines(usage: &Usage, width: usize) -> Vec<Line<'static>> {
    let reasons = STALLS.iter().filter_map(|(_, key, words)| {
        let share = usage.stalled_by.get(*key).filter(|share| **share > 0.0)?;
        let amount = if *share < 1.5 {
            format!("{} of the time", percent(share.min(1.0)))
        } else {
            format!("{share:.0} threads")
        };
        Some(format!("{amount} {words}"))
    });
    let stalls = match reasons.collect::<Vec<_>>().join(", ") {
        _ if usage.stalled_by.is_empty() => "not measured".to_owned(),
        none if none.is_empty() => "none".to_owned(),
        reasons => reasons,
    };
    let wait = usage.stuck.as_ref().map(|wait| {
        let words = stuck(
            wait.threads,
            Duration::from_secs(wait.oldest_wait_seconds),
            wait.wait_site.as_ref(),
        );
        let oldest = wait.process.as_ref().map(|name| format!("; one of them is {name}"));
        words + &oldest.unwrap_or_default()
    });
    let processes = usage.processes.as_ref().map_or(vec!["none known".to_owned()], |processes| {
        let largest = processes.largest.iter();
        let listed = largest.map(|it| {
            format!("{:16} {:>9} resident, PID {}", it.name, it.resident_bytes.to_string(), it.pid)
        });
        let more = processes.count.saturating_sub(processes.largest.len() as u64);
        listed.chain((more > 0).then(|| format!("and {more} smaller"))).collect()
    });
    let daemon = usage.daemon.iter().map(|name| format!("{name} runs here, and the node needs it"));
    let facts = [
        ("Daemon", daemon.collect()),
        ("Stalls", vec![stalls]),
        ("Wait site", wait.into_iter().collect()),
        ("Processes", processes),
    ];
    facts.into_iter().flat_map(|(label, lines)| labelled(Fact { label, lines }, width)).collect()
}
