//! Pressure stall information. Only `total` is used, because the averages lag.

use std::time::Duration;

use anyhow::{Context, Result};

use super::file::Folder;
use crate::sample::{Pressure, Stalled};

pub fn read(proc: &Folder) -> Result<Pressure> {
    let memory = proc.read("pressure/memory").context(
        "no PSI, so stalls are measured in less detail; boot Linux 4.20 or later with psi=1",
    )?;
    let optional = |file| proc.text(file).map(|text| parse(&text)).unwrap_or_default();
    Ok(Pressure {
        memory: parse(&memory),
        io: optional("pressure/io"),
        cpu: optional("pressure/cpu"),
    })
}

pub fn parse(text: &str) -> Stalled {
    let total = |kind| {
        let line = text.lines().find(|line| line.starts_with(kind))?;
        Some(Duration::from_micros(line.split_once(" total=")?.1.parse().ok()?))
    };
    Stalled { some: total("some"), full: total("full") }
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
