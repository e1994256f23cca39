//! Threads start with the agent and never later, when there may be no PID left.

use std::thread;

use anyhow::{Context, Result};

/// A guess. Before Linux 4.4 a locked stack is resident in full, so it is below Rust's 2 MiB.
const STACK_BYTES: usize = 512 * 1024;

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<()> {
    let builder = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    builder.spawn(work).map(drop).with_context(|| format!("cannot start the {name} thread"))
}
