//! What crowds of threads cost the agent, with probes and without, and whether the
//! probes come back from a full map. The crowd is in PID 1, which as a daemon is the
//! costliest place for it.

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use foreshock_lab::{
    plan::{Plan, Signal, Workload},
    process::Process,
    scrape::Metrics,
};

use crate::{
    cgroups::Layout,
    init, load, sys,
    truth::{AGENT, check, within},
};

const WITHOUT_PROBES: &str = "127.0.0.1:9748";

/// As long as a round of the agent's census.
const WINDOW: Duration = Duration::from_secs(20);

pub fn run(plan: &Plan, layout: Layout) -> Result<()> {
    for name in ["kernel/pid_max", "kernel/threads-max", "vm/max_map_count"] {
        std::fs::write(format!("/proc/sys/{name}"), "400000")?;
    }
    let with_probes = init::start_agent(plan, layout)?;
    let flags = ["run", "--no-ebpf", "--listen", WITHOUT_PROBES];
    let without = Command::new("/bin/foreshock").args(flags).spawn()?;
    let agents = [with_probes.id(), without.id()].map(Process);
    layout.join(&layout.make(&Workload::Pod("crowd".into()), 0, None)?)?;
    sleep(Duration::from_secs(5));
    measure("no crowd", agents)?;

    sys::set_frozen("/volume", true)?;
    block(500)?;
    measure("500 threads in D state", agents)?;
    block(4500)?;
    measure("5,000 threads in D state", agents)?;
    within("5,000 in D state: threads that the probes count", blocked_threads()?, 5000.0, 0.05);
    within("5,000 in D state: dropped updates", dropped()?, 0.0, 0.0);

    block(12_000)?;
    sleep(Duration::from_secs(5));
    check("17,000 in D state: dropped updates", dropped()?, 616.0, 616.0..=f64::MAX);
    sys::set_frozen("/volume", false)?;
    while Metrics::of(AGENT)?.sum("tasks", &[]) > Some(500.0) {
        sleep(Duration::from_secs(1));
    }
    let dropped_while_full = dropped()?.unwrap_or_default();
    sys::set_frozen("/volume", true)?;
    block(100)?;
    sleep(Duration::from_secs(3));
    within("after a full map: threads that the probes count", blocked_threads()?, 100.0, 0.05);
    within("after a full map: dropped updates", dropped()?, dropped_while_full, 0.0);
    sys::set_frozen("/volume", false)?;
    // The agent without probes watches a thread for 30 s after its wait.
    sleep(Duration::from_secs(30));

    for (more, what) in [(3000, "3,000 sleeping threads"), (27_000, "30,000 sleeping threads")] {
        (0..more).try_for_each(|_| {
            load::spawn(|| {
                loop {
                    std::thread::park()
                }
            })
        })?;
        measure(what, agents)?;
    }
    Ok(())
}

/// Each waits for the thaw, and then fails without taking a lock that the others need.
fn block(threads: usize) -> Result<()> {
    Ok((0..threads).try_for_each(|_| {
        load::spawn(|| {
            let _ = std::fs::remove_dir("/volume/absent");
            Ok(())
        })
    })?)
}

fn dropped() -> Result<Option<f64>> {
    Ok(Metrics::of(AGENT)?.sum("ebpf_dropped_updates_total", &[]))
}

fn blocked_threads() -> Result<Option<f64>> {
    let read = || {
        let (metrics, now) = (Metrics::of(AGENT)?, Instant::now());
        let age = Duration::from_secs_f64(metrics.sum("sample_age_seconds", &[]).unwrap_or(0.0));
        anyhow::Ok((metrics.sum("cgroup_dstate_seconds_total", &[("pod", "crowd")]), now - age))
    };
    let (before, before_at) = read()?;
    sleep(Duration::from_secs(10));
    let (after, after_at) = read()?;
    Ok(after.zip(before).map(|(a, b)| (a - b) / (after_at - before_at).as_secs_f64()))
}

fn measure(what: &str, agents: [Process; 2]) -> Result<()> {
    sleep(Duration::from_secs(3));
    let (before, started) = (agents.map(Process::cpu_time), Instant::now());
    sleep(WINDOW);
    let mut note = format!("{what:<26}");
    let urls = [("with eBPF", AGENT), ("without", &format!("http://{WITHOUT_PROBES}"))];
    for ((agent, before), (name, url)) in agents.into_iter().zip(before).zip(urls) {
        let share = (agent.cpu_time() - before).div_duration_f64(started.elapsed()) * 100.0;
        let mib = agent.resident_mib().unwrap_or(f64::NAN);
        let series = Metrics::of(url)?.series().count();
        note += &format!("  {name} {share:5.2}% {mib:4.1} MiB {series} series");
    }
    Signal::Note(note).send();
    Ok(())
}
