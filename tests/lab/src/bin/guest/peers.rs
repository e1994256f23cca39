//! Starts the peers that run for real, and takes the readings that the others use.

use std::{fs, process::Stdio, thread, time::Duration};

use anyhow::Result;
use foreshock_lab::{
    peers::Reading,
    plan::{Signal, Workload},
};

use crate::cgroups::Layout;

pub fn start(layout: Layout) -> Result<()> {
    let command = |name: &str| {
        layout.command(
            &layout.make(&Workload::Service(name.into()), 0, None)?,
            &format!("/bin/{name}"),
        )
    };
    command("earlyoom")?.args(["--dryrun", "-r", "0"]).stdin(Stdio::null()).spawn()?;
    command("prometheus-node-exporter")?.stdin(Stdio::null()).stderr(Stdio::null()).spawn()?;
    thread::spawn(|| {
        loop {
            read().inspect(|reading| Signal::Reading(*reading).send());
            thread::sleep(Duration::from_secs(1));
        }
    });
    Ok(())
}

fn read() -> Option<Reading> {
    let after = |file: &str, key: &str| {
        fs::read_to_string(file)
            .ok()?
            .split_once(key)?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    let mib = |key| Some(after("/proc/meminfo", key)? / 1024.0);
    let working_set =
        mib("AnonPages:")? + mib("Buffers:")? + mib("Cached:")? - mib("Inactive(file):")?;
    Some(Reading {
        kubelet_available_mib: mib("MemTotal:")? - working_set,
        psi: after("/proc/pressure/memory", "full avg10="),
        system_psi: after("/sys/fs/cgroup/system.slice/memory.pressure", "full avg10="),
    })
}
