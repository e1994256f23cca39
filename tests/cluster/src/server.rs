//! Servers that a test starts on loopback, and waiting for them.

use std::{
    fs::File,
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use foreshock_lab::tools;

/// Dropping it kills it.
pub struct Server(Child);

impl Server {
    /// Its output is kept as `name` in `target/lab`.
    pub fn start(name: &str, command: impl Into<Command>) -> Result<Self> {
        let folder = tools::target().join("lab");
        std::fs::create_dir_all(&folder)?;
        let log = File::create(folder.join(format!("{name}.log")))?;
        let mut command = command.into();
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(Self(command.spawn().with_context(|| format!("cannot start {name}"))?))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// A guest does not answer at all, so there is no use in waiting.
#[derive(Debug)]
pub struct Frozen;

impl std::fmt::Display for Frozen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the guest does not answer")
    }
}

/// Tries until `attempt` succeeds. The limit only ends a test that would hang.
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    const PATIENCE: Duration = Duration::from_secs(300);
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if started.elapsed() < PATIENCE && !error.is::<Frozen>() => {
                std::thread::sleep(Duration::from_secs(1))
            }
            outcome => return outcome.with_context(|| format!("waited in vain for {what}")),
        }
    }
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || {
        ensure!(is_so()?, "it did not come about");
        Ok(())
    })
}
