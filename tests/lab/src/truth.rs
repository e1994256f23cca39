//! The probes against ground truth. The guest measures; the host judges.

use std::{fmt, ops::RangeInclusive, time::Duration};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::{
    machine::{Guest, Image, Setup},
    plan::{Plan, Signal},
    tools::Binaries,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub what: String,
    /// What the agent said; `None` if it had no series.
    pub measured: Option<f64>,
    pub truth: f64,
    pub allowed: RangeInclusive<f64>,
}

impl Check {
    pub fn passes(&self) -> bool {
        self.measured.is_some_and(|measured| self.allowed.contains(&measured))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.passes() { "ok  " } else { "MISS" };
        write!(f, "{verdict} {:<58} truth {:>9.3}", self.what, self.truth)?;
        match self.measured {
            None => write!(f, "  no series"),
            Some(measured) if self.truth == 0.0 => write!(f, "  agent {measured:>9.3}"),
            Some(measured) => write!(
                f,
                "  agent {measured:>9.3} ({:+.1}%)",
                (measured / self.truth - 1.0) * 100.0
            ),
        }
    }
}

pub fn run(setup: Setup, binaries: &Binaries) -> Result<bool> {
    let image = Image::build(setup, binaries, Plan { truth: true, ..Plan::default() })?;
    follow(setup, &image.boot(&format!("truth-{}", setup.name))?)
}

/// Tens of thousands of threads, which could use up a real machine's PIDs.
pub fn crowds(setup: Setup, binaries: &Binaries) -> Result<bool> {
    let image = Image::build(setup, binaries, Plan { crowds: true, ..Plan::default() })?;
    follow(setup, &image.boot_with(&format!("crowds-{}", setup.name), 3072, "")?)
}

/// Prints each check, and returns whether all passed.
fn follow(setup: Setup, guest: &Guest) -> Result<bool> {
    let mut all_pass = None;
    loop {
        match guest.signal(Duration::from_secs(400))? {
            Some((_, Signal::Check(check))) => {
                println!("{:>6} {check}", setup.name);
                *all_pass.get_or_insert(true) &= check.passes();
            }
            Some((_, Signal::Note(note))) => println!("{:>6} {note}", setup.name),
            Some((_, Signal::Done)) => return Ok(all_pass == Some(true)),
            Some(_) => {}
            None => bail!("the guest fell silent"),
        }
    }
}
