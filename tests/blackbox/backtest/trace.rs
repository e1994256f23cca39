//! A generated history, and the command that reads it from a file.

use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::command::{foreshock, stdout};

/// 2023-11-14 22:13:20 UTC. It is no multiple of the step.
pub const START: u64 = 1_700_000_000;
pub const STEP: u64 = 60;
pub const STEPS: u64 = 600;
pub const END: u64 = START + (STEPS - 1) * STEP;
pub const MIB: u64 = 1 << 20;
pub const MEMORY: u64 = 8192 * MIB;
pub const LEAKER: &str = "shop/leaker-7d9f4b6c5-x2x9q/app";

#[derive(Clone)]
pub struct Row {
    pub time: u64,
    pub workload: String,
    pub held: u64,
}

/// Two level services, a job that runs twice, and a leak from the fourth hour that fills the node
/// in the ninth, and then starts again from nothing.
pub fn leak() -> Vec<Row> {
    let row = |step: u64, workload: &str, mib: u64| Row {
        time: START + step * STEP,
        workload: workload.to_owned(),
        held: mib * MIB,
    };
    let step = |step: u64| {
        let leaked = if step < 510 { step.saturating_sub(200) * 16 } else { 0 };
        let job = (step % 100 < 10 && (100..300).contains(&step))
            .then(|| row(step, "batch/job/app", 300));
        let services = [row(step, "shop/db/app", 2048), row(step, "shop/web/app", 1024 + step % 3)];
        services.into_iter().chain([row(step, LEAKER, 256 + leaked)]).chain(job)
    };
    (0..STEPS).flat_map(step).collect()
}

pub fn csv(header: &str, rows: &[Row], line: impl Fn(&Row) -> String) -> String {
    rows.iter().fold(format!("{header}\n"), |text, row| text + &line(row) + "\n")
}

pub fn plain(rows: &[Row]) -> String {
    csv("time,workload,memory_bytes", rows, |it| format!("{},{},{}", it.time, it.workload, it.held))
}

/// The file lasts as long as the first value does.
pub fn backtest(content: impl AsRef<[u8]>, flags: &[&str]) -> (NamedTempFile, Command) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let mut command = foreshock(&["backtest", "--memory", "8GiB"]);
    command.arg(file.path()).args(flags);
    (file, command)
}

#[track_caller]
pub fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

#[track_caller]
pub fn report(content: impl AsRef<[u8]>, flags: &[&str]) -> Value {
    json(&mut backtest(content, flags).1)
}

/// These fields of each item of a list.
pub fn picked(list: &Value, pointers: &[&str]) -> Value {
    let pick = |item: &Value| Value::from_iter(pointers.iter().map(|it| item.pointer(it).cloned()));
    list.as_array().unwrap().iter().map(pick).collect()
}
