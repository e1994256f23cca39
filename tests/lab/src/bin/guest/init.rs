//! The guest's first process: starts the agent and the actors, and restarts an
//! actor that dies, as a kubelet would.

use std::{
    process::Child,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use foreshock_lab::{
    plan::{Fault, Plan, Signal, Work, Workload},
    process::number_after,
    scrape,
    wait::{Fatal, retry},
};
use nix::{
    sys::{
        mman::{MlockAllFlags, mlockall},
        time::TimeSpec,
    },
    time::ClockId,
};

use crate::{
    cgroups::{Layout, mount_fs},
    devices, peers, scale, sys, truth, work,
};

/// How long the actors are level before the scenario starts.
const BASELINE: Duration = Duration::from_secs(30);

pub fn run(plan: &Plan) -> Result<()> {
    mount_fs("proc", "/proc", "")?;
    mount_fs("sysfs", "/sys", "")?;
    mount_fs("tmpfs", "/run", "size=100%")?;
    let layout = Layout(plan.cgroups);
    layout.mount()?;
    if plan.truth || plan.crowds {
        if plan.truth {
            truth::run(plan, layout)?
        } else {
            scale::run(plan, layout)?
        }
        Signal::Done.send();
        loop {
            std::thread::park();
        }
    }

    layout.create(layout.kubepods())?;
    if let Some(mib) = plan.kubepods_limit_mib {
        layout.limit(layout.kubepods(), mib)?;
    }
    if let Some(mib) = plan.system_limit_mib {
        layout.create("system.slice")?;
        layout.limit("system.slice", mib)?;
    }
    mlockall(MlockAllFlags::MCL_CURRENT)?;
    prepare(plan, layout)?;
    let _agent = start_agent(plan, layout)?;
    if plan.peers {
        peers::start(layout)?;
    }
    std::thread::spawn(log_memory);
    // Later there may be no PID for it.
    let told_to_stop = std::thread::spawn(|| std::io::stdin().read_line(&mut String::new()));

    let mut supervisor =
        Supervisor { plan, layout, running: plan.actors.iter().map(|_| None).collect() };
    supervisor.supervise(None)?;
    let early = || plan.actors.iter().filter(|actor| actor.arrives.is_none());
    while !plan.starts_at_boot && !early().all(work::is_ready) {
        sleep(Duration::from_millis(100));
    }
    if plan.doctor {
        let mut doctor = std::process::Command::new("/bin/foreshock");
        let output = doctor.args(["doctor", "--json"]).args(&plan.agent_flags).output()?;
        Signal::Doctor(String::from_utf8(output.stdout)?).send();
    }
    if !plan.starts_at_boot {
        sleep(BASELINE);
    }

    std::fs::write(work::STARTED, "")?;
    Signal::Start.send();
    let start = Instant::now();
    let mut faults = plan.faults.iter().peekable();
    loop {
        while let Some((_, fault)) = faults.next_if(|(at, _)| *at <= start.elapsed().as_secs_f64())
        {
            supervisor.inject(fault)?;
        }
        if told_to_stop.is_finished() {
            supervisor.remove_cause();
            loop {
                std::thread::park();
            }
        }
        // In a stall, a restart can fail for want of memory or PIDs.
        if let Err(error) = supervisor.supervise(Some(start.elapsed())) {
            eprintln!("init: {error:#}");
        }
        sleep(Duration::from_millis(200));
    }
}

/// Shows on the console where the memory is, for whoever asks why a guest stalled.
fn log_memory() {
    const LINES: [&str; 8] =
        ["MemFree", "Cached", "AnonPages", "Shmem", "Writeback", "SwapFree", "Zswap", "Zswapped"];
    loop {
        let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let sizes = LINES.iter().filter_map(|key| {
            Some(format!(" {key} {}", number_after(&meminfo, &format!("\n{key}:"))? / 1024))
        });
        println!("MiB:{}", sizes.collect::<String>());
        sleep(Duration::from_secs(5));
    }
}

fn prepare(plan: &Plan, layout: Layout) -> Result<()> {
    for (name, value) in &plan.sysctls {
        std::fs::write(format!("/proc/sys/{name}"), value)?;
    }
    if plan.pods_outweigh_daemons {
        layout.create("system.slice")?;
        layout.weigh(layout.kubepods(), 10_000)?;
        layout.weigh("system.slice", 10)?;
    }
    devices::stack_volume(plan.volume)?;
    if plan.zswap {
        // The older default, zbud, saves nothing on a page that does not compress by half.
        std::fs::write("/sys/module/zswap/parameters/zpool", "zsmalloc")?;
        std::fs::write("/sys/module/zswap/parameters/enabled", "Y")?;
    }
    plan.swap.map_or(Ok(()), devices::swap_on)
}

/// Returns once the agent answers.
pub fn start_agent(plan: &Plan, layout: Layout) -> Result<Child> {
    let workload = if plan.pods_outweigh_daemons { Workload::Pod } else { Workload::Service };
    let cgroup = layout.make(&workload("foreshock".into()), 0, None)?;
    let mut command = layout.command(&cgroup, "/bin/foreshock")?;
    if !plan.truth {
        command.env(
            "FORESHOCK_RECORD_DIR",
            if plan.records_on_volume { "/volume/record" } else { "/data/record" },
        );
    }
    let mut agent =
        command.args(["run", "--listen", "0.0.0.0:9747"]).args(&plan.agent_flags).spawn()?;
    retry(Duration::MAX, Duration::from_millis(100), || {
        ensure!(agent.try_wait()?.is_none(), Fatal("the agent exited"));
        scrape::get(&format!("{}/healthz", truth::AGENT), Duration::from_secs(60))
    })?;
    Ok(agent)
}

struct Supervisor<'a> {
    plan: &'a Plan,
    layout: Layout,
    running: Vec<Option<Running>>,
}

struct Running {
    process: Child,
    cgroup: String,
    generation: usize,
}

impl Supervisor<'_> {
    fn inject(&self, fault: &Fault) -> Result<()> {
        match fault {
            Fault::SuspendVolume => devices::set_suspended(true),
            Fault::FreezeVolume => sys::set_frozen("/volume", true),
            Fault::ThawVolume => sys::set_frozen("/volume", false),
            Fault::StepClock { seconds } => {
                let clock = ClockId::CLOCK_REALTIME;
                Ok(clock.set_time(clock.now()? + TimeSpec::new(*seconds, 0))?)
            }
            Fault::Pause(workload) => self.layout.pause(&self.layout.make(workload, 0, None)?),
        }
    }

    /// Does what an operator would. Not each step applies to each scenario.
    fn remove_cause(&mut self) {
        let actors = self.plan.actors.iter().zip(&mut self.running);
        let causes = actors.filter(|(actor, _)| !matches!(actor.work, Work::Serve | Work::Beat));
        let mut processes: Vec<_> =
            causes.filter_map(|(_, running)| Some(running.take()?.process)).collect();
        processes.iter_mut().for_each(|process| drop(process.kill()));
        let _ = devices::set_suspended(false);
        let _ = sys::set_frozen("/volume", false);
        let _ = std::fs::remove_file(work::TMPFS_FILE);
        processes.iter_mut().for_each(|process| drop(process.wait()));
    }

    /// `elapsed` counts from the scenario's start.
    fn supervise(&mut self, elapsed: Option<Duration>) -> Result<()> {
        for (index, (actor, running)) in self.plan.actors.iter().zip(&mut self.running).enumerate()
        {
            let generation = match running {
                None if actor.arrives <= elapsed.map(|elapsed| elapsed.as_secs_f64()) => 0,
                None => continue,
                Some(running) => {
                    if running.process.try_wait()?.is_none() {
                        continue;
                    }
                    self.layout.remove(&running.cgroup);
                    running.generation + 1
                }
            };
            let cgroup = self.layout.make(&actor.workload, generation, actor.limit_mib)?;
            if let Some(mib) = actor.high_mib {
                self.layout.throttle(&cgroup, mib)?;
            }
            if let Some(node) = actor.numa_node {
                self.layout.bind(&cgroup, node)?;
            }
            let process = self
                .layout
                .command(&cgroup, "/bin/guest")?
                .args(["actor", &index.to_string()])
                .spawn()?;
            *running = Some(Running { process, cgroup, generation });
        }
        Ok(())
    }
}
