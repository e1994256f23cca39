//! Polls until something comes about. The time limits only end a test that would hang.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// The context of an error that another attempt cannot cure, such as a frozen guest.
#[derive(Debug)]
pub struct Fatal(pub &'static str);

impl fmt::Display for Fatal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Repeats `attempt` until it succeeds, fails with [`Fatal`], or `timeout` has passed.
pub fn retry<T>(
    timeout: Duration,
    interval: Duration,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if started.elapsed() < timeout && !error.is::<Fatal>() => {
                std::thread::sleep(interval)
            }
            outcome => return outcome,
        }
    }
}

/// For what a running agent does within a few samples.
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    retry(Duration::from_secs(60), Duration::from_millis(100), || attempt().context("not yet")).ok()
}

/// For servers and guests, which are slow to start and costly to ask.
pub fn wait_for<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    retry(Duration::from_secs(300), Duration::from_secs(1), attempt)
        .with_context(|| format!("waited in vain for {what}"))
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || {
        ensure!(is_so()?, "it did not come about");
        Ok(())
    })
}
