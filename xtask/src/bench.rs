//! `cargo xtask bench`: what the agent costs on this machine's kernel, beside real
//! cgroups that each hold a process.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use foreshock_lab::{
    scrape::{self, Metrics},
    tools,
};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const ADDRESS: &str = "127.0.0.1:19747";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 250)]
    pods: u32,
    /// How many scrapes each case lasts, at one every 15 s
    #[arg(long, default_value_t = 4)]
    scrapes: u32,
    /// The binary to measure, in place of a fresh release build
    #[arg(long)]
    agent: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let agent = options.agent.clone().map_or_else(tools::build_agent, Ok)?;
    if !tools::is_root() {
        let shell = tools::shell()?;
        let again = tools::as_root(&shell, std::env::current_exe()?).args(std::env::args().skip(1));
        return Ok(again
            .args(options.agent.is_none().then(|| format!("--agent={}", agent.display())))
            .run()?);
    }
    println!(
        "{} pods\npods  eBPF  CPU     resident  maps     scrape   series  written     replay of an hour",
        options.pods
    );
    for (busy, flags) in [(false, &[][..]), (true, &[]), (false, &["--no-ebpf"])] {
        let node = Node::new(options.pods, busy)?;
        let mut command = Command::new(&agent);
        command.args(["run", "--listen", ADDRESS, "--host-root"]).arg(node.root.path()).args(flags);
        let record = node.root.path().join("record");
        let running =
            Running(command.arg("--record-dir").arg(&record).stderr(Stdio::null()).spawn()?);
        let cost = measure(running.0.id(), options.scrapes)? + &measure_recording(&agent, node)?;
        println!(
            "{}  {}   {cost}",
            if busy { "busy" } else { "idle" },
            if flags.is_empty() { "on " } else { "off" }
        );
    }
    Ok(())
}

fn measure(pid: u32, scrapes: u32) -> Result<String> {
    let process = PathBuf::from(format!("/proc/{pid}"));
    // Start-up reads every cgroup, and each limit for the first seconds.
    sleep(SCRAPE_INTERVAL);
    let cpu_nanos =
        || sum_of(&process.join("task"), |task| first_number(&task.join("schedstat"), ""));
    let (started, cpu_before) = (Instant::now(), cpu_nanos()?);
    let (mut times, mut series) = (Vec::new(), 0);
    for _ in 0..scrapes {
        let asked = Instant::now();
        let metrics = Metrics::of(&format!("http://{ADDRESS}"))?;
        times.push(asked.elapsed());
        series = metrics.series().count();
        sleep(SCRAPE_INTERVAL);
    }
    times.sort();
    let cpu = (cpu_nanos()? - cpu_before) / started.elapsed().as_nanos() as f64 * 100.0;
    let resident =
        first_number(&process.join("status"), "VmRSS:").context("the agent died")? / 1024.0;
    let is_map = |file: &Path| first_number(file, "map_id:").is_some();
    let maps = sum_of(&process.join("fdinfo"), |file| {
        first_number(file, "memlock:").filter(|_| is_map(file))
    })? / 1048576.0;
    let scrape = times[times.len() / 2].as_secs_f64() * 1000.0;
    Ok(format!("{cpu:.2}%   {resident:4.1} MiB  {maps:.1} MiB  {scrape:4.1} ms  {series:<6}"))
}

/// An hour is made of copies of the recording. Each opens with a checkpoint, which
/// an hour of one run has only every ten minutes.
fn measure_recording(agent: &Path, node: Node) -> Result<String> {
    let recording = scrape::get_bytes(&format!("http://{ADDRESS}/recording"), SCRAPE_INTERVAL)?;
    drop(node);
    let file = tempfile::NamedTempFile::new()?;
    let replay = |copies| {
        fs::write(&file, recording.repeat(copies))?;
        let started = Instant::now();
        let output = Command::new(agent).args(["replay", "--json"]).arg(file.path()).output()?;
        let took = started.elapsed().as_secs_f64();
        let samples =
            serde_json::from_slice::<serde_json::Value>(&output.stdout)?["samples"].as_f64();
        anyhow::Ok((samples.context("the replay counts no samples")?, took))
    };
    let (seconds, _) = replay(1)?;
    let (samples, took) = replay((3600.0 / seconds).ceil() as usize)?;
    Ok(format!(
        "  {:4.1} KiB/s  {:.2} s",
        recording.len() as f64 / 1024.0 / seconds,
        took * 3600.0 / samples
    ))
}

fn first_number(file: &Path, after: &str) -> Option<f64> {
    fs::read_to_string(file).ok()?.split_once(after)?.1.split_whitespace().next()?.parse().ok()
}

fn sum_of(folder: &Path, value: impl Fn(&Path) -> Option<f64>) -> Result<f64> {
    Ok(folder
        .read_dir()?
        .flatten()
        .filter_map(|entry| value(&entry.path()))
        .fold(0.0, |sum, value| sum + value))
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Pods of a sandbox and a container each, and a host root that names them.
struct Node {
    root: tempfile::TempDir,
    processes: Vec<Running>,
    cgroups: Vec<PathBuf>,
}

impl Node {
    fn new(pods: u32, busy: bool) -> Result<Self> {
        let mut node =
            Self { root: tempfile::tempdir()?, processes: Vec::new(), cgroups: Vec::new() };
        let links = node.root.path().join("var/log/containers");
        fs::create_dir_all(&links)?;
        for folder in ["proc", "sys"] {
            std::os::unix::fs::symlink(Path::new("/").join(folder), node.root.path().join(folder))?;
        }
        let v1 = Path::new("/sys/fs/cgroup/memory");
        let top = node
            .make(if v1.exists() { v1 } else { Path::new("/sys/fs/cgroup") }, "bench-kubepods")?;
        let class = node.make(&top, "burstable")?;
        for number in 0..pods {
            let uid = format!("{number:08x}-0000-4000-8000-000000000000");
            let (sandbox, id) = (format!("5{number:063x}"), format!("c{number:063x}"));
            let pod = node.make(&class, &format!("pod{uid}"))?;
            let target = format!("/var/log/pods/bench_web-{number}_{uid}/app/0.log");
            std::os::unix::fs::symlink(
                target,
                links.join(format!("web-{number}_bench_app-{id}.log")),
            )?;
            for (name, busy) in [(sandbox, false), (id, busy)] {
                let members = node.make(&pod, &name)?.join("cgroup.procs");
                let mut command = Command::new(std::env::current_exe()?);
                command.arg("bench-pod").arg(members).args(busy.then_some("--busy"));
                node.processes.push(Running(command.spawn()?));
            }
        }
        Ok(node)
    }

    fn make(&mut self, parent: &Path, name: &str) -> Result<PathBuf> {
        let controllers = parent.join("cgroup.subtree_control");
        if controllers.exists() {
            fs::write(controllers, "+memory")?;
        }
        let cgroup = parent.join(name);
        fs::create_dir_all(&cgroup)?;
        self.cgroups.push(cgroup.clone());
        Ok(cgroup)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.processes.clear();
        for cgroup in self.cgroups.iter().rev() {
            let _ = fs::remove_dir(cgroup);
        }
    }
}

/// A pod's process. A busy one changes the size of its heap every second.
pub fn pod(members: &Path, busy: bool) -> Result<()> {
    fs::write(members, "0")?;
    let mut heap = vec![1u8; 2 << 20];
    loop {
        if busy {
            heap.resize(fastrand::usize(1 << 20..8 << 20), 1);
            heap.shrink_to_fit();
        }
        std::hint::black_box(&heap);
        sleep(Duration::from_secs(if busy { 1 } else { 3600 }));
    }
}
