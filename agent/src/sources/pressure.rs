//! Pressure stall information. Only `total` is used, because the averages lag.

use std::time::Duration;

use procfs_core::parse_pressure_record;

use super::file::Directory;
use crate::sample::{Pressure, Problem, Stalled};

pub fn read(proc: &Directory) -> Result<Pressure, Problem> {
    let memory = proc.read("pressure/memory").map_err(|error| {
        Problem::new("no PSI, so stalls are measured in less detail")
            .with_fix("boot Linux 4.20 or later with psi=1")
            .with_error(error)
    })?;
    let optional = |file| proc.text(file).map(|text| parse(&text)).unwrap_or_default();
    Ok(Pressure {
        memory: parse(&memory),
        io: optional("pressure/io"),
        cpu: optional("pressure/cpu"),
    })
}

/// Line by line, because old kernels have no `full` line for the CPU.
pub fn parse(text: &str) -> Stalled {
    let total = |kind| {
        let line = text.lines().find(|line| line.starts_with(kind))?;
        Some(Duration::from_micros(parse_pressure_record(line).ok()?.total))
    };
    Stalled { some: total("some "), full: total("full ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_full_line_is_unknown() {
        let stalled = parse("some avg10=0.00 avg60=0.10 avg300=0.00 total=1500000\n");
        assert_eq!(stalled, Stalled { some: Some(Duration::from_millis(1500)), full: None });
    }
}
