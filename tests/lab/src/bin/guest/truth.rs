//! Puts known loads on the guest, and sets the agent's figures beside the truth.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    ops::RangeInclusive,
    process::{Child, ChildStdout, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use foreshock_lab::{
    plan::{MIB, Plan, Signal, Workload},
    scrape::Metrics,
    truth::Check,
};

use crate::{
    cgroups::Layout,
    init,
    jobs::{Job, Task},
    sys, work,
};

pub const AGENT: &str = "http://127.0.0.1:9747";

const DSTATE: &str = "cgroup_dstate_seconds_total";
const RECLAIM: &str = "cgroup_reclaim_seconds_total";
const REQUESTS: &str = "cgroup_block_io_requests_total";
const BLOCK_TIME: &str = "cgroup_block_io_seconds_total";
const OLDEST: &str = "cgroup_block_io_oldest_request_seconds";

pub fn run(plan: &Plan, layout: Layout) -> Result<()> {
    // Read once, so that no job has to fetch its own code from the disk.
    std::fs::read("/bin/guest")?;
    let idle = Worker::hire(layout, "idle", None, 1, Task::Nothing)?;
    let mut early = Worker::hire(layout, "early", None, 2, Task::Write)?;
    sys::set_frozen("/volume", true)?;
    early.start()?;
    let _agent = init::start_agent(plan, layout)?;
    within("the probes are attached", scrape()?.sum("source_up", &[("source", "ebpf")]), 1.0, 0.0);

    frozen_volume(layout, &early)?;
    direct_reads(layout)?;
    deep_queue(layout)?;
    reclaim(layout, "own limit", Some(40), "limit")?;
    let mut ballast = work::Heap::default();
    ballast.resize(400 * MIB)?;
    // With a fair share of the CPUs, kswapd would keep up and spare the pod.
    layout.weigh(layout.kubepods(), 2000)?;
    reclaim(layout, "short node", None, "node")?;
    drop(ballast);
    layout.weigh(layout.kubepods(), 100)?;
    layout.limit(layout.kubepods(), 120)?;
    reclaim(layout, "limit on kubepods", None, "node")?;

    let metrics = settled()?;
    for name in [DSTATE, RECLAIM, REQUESTS, BLOCK_TIME] {
        within(&format!("idle pod: {name}"), idle.value(&metrics, name, &[]), 0.0, 0.0);
    }
    within("no update was dropped", metrics.sum("ebpf_dropped_updates_total", &[]), 0.0, 0.0);
    Ok(())
}

fn frozen_volume(layout: Layout, early: &Worker) -> Result<()> {
    const WRITERS: usize = 3;
    let mut writers = Worker::hire(layout, "writers", None, WRITERS, Task::Write)?;
    let (before, before_at) = (settled()?, Instant::now());
    let started = writers.start()?;

    sleep(Duration::from_secs(8));

    let (during, during_at) = (scrape()?, Instant::now());
    let age = |metrics: &Metrics| metrics.sum("sample_age_seconds", &[]).unwrap_or(0.0);
    let waited = (during_at - started).as_secs_f64() - age(&during);
    let other = [("cause", "other")];
    within(
        "frozen volume: D state while still waiting",
        writers.value(&during, DSTATE, &other),
        WRITERS as f64 * waited,
        0.05,
    );
    let between = (during_at - before_at).as_secs_f64() - age(&during) + age(&before);
    let gained = early
        .value(&during, DSTATE, &[])
        .zip(early.value(&before, DSTATE, &[]))
        .map(|(a, b)| a - b);
    within("frozen volume: waits older than the agent", gained, 2.0 * between, 0.05);

    sys::set_frozen("/volume", false)?;
    let blocked = writers.finish()?;
    within("frozen volume: D state in all", writers.value(&settled()?, DSTATE, &[]), blocked, 0.05);
    nix::unistd::sync();
    Ok(())
}

fn direct_reads(layout: Layout) -> Result<()> {
    const THREADS: usize = 4;
    const COUNT: usize = 500;
    let mut reader = Worker::hire(
        layout,
        "reader",
        None,
        THREADS,
        Task::ReadDirect { count: COUNT, bytes: work::PAGE },
    )?;
    let (before, read_time_before) = (settled()?, volume_read_time()?);
    reader.start()?;
    reader.finish()?;
    let (after, reads) = (settled()?, (THREADS * COUNT) as f64);
    let read_time = volume_read_time()? - read_time_before;
    within("direct reads: requests", reader.value(&after, REQUESTS, &[]), reads, 0.05);
    within(
        "direct reads: block seconds against diskstats",
        reader.value(&after, BLOCK_TIME, &[]),
        read_time,
        0.2,
    );
    within(
        "direct reads: D state for IO against diskstats",
        reader.value(&after, DSTATE, &[("cause", "io")]),
        read_time,
        0.2,
    );
    let histogram =
        |metrics: &Metrics| metrics.sum("disk_request_duration_seconds_count", &[("disk", "vdb")]);
    within(
        "direct reads: the disk's histogram",
        histogram(&after).zip(histogram(&before)).map(|(a, b)| a - b),
        reads,
        0.05,
    );
    Ok(())
}

/// More is asked of the disk at once than it can deliver in two seconds.
fn deep_queue(layout: Layout) -> Result<()> {
    let mut reader =
        Worker::hire(layout, "queue", None, 64, Task::ReadDirect { count: 4, bytes: MIB })?;
    let started = reader.start()?;
    sleep(Duration::from_millis(3500));
    let oldest = |metrics: &Metrics| {
        [
            reader.value(metrics, OLDEST, &[]),
            metrics.sum("disk_oldest_request_seconds", &[("disk", "vdb")]),
        ]
    };
    for (whose, age) in ["owner", "disk"].into_iter().zip(oldest(&scrape()?)) {
        check(
            &format!("deep queue: the {whose}'s oldest request has waited"),
            age,
            0.0,
            0.1..=started.elapsed().as_secs_f64(),
        );
    }
    reader.finish()?;
    within("deep queue: none is left in flight", reader.value(&settled()?, OLDEST, &[]), 0.0, 0.0);
    Ok(())
}

fn reclaim(layout: Layout, case: &str, limit_mib: Option<usize>, scope: &str) -> Result<()> {
    let mut streamer =
        Worker::hire(layout, &case.replace(' ', "-"), limit_mib, 8, Task::Stream { seconds: 6 })?;
    streamer.start()?;
    let delay = streamer.finish()?;
    anyhow::ensure!(delay > 0.05, "{case}: the load caused no reclaim");
    let metrics = settled()?;
    let other = if scope == "node" { "limit" } else { "node" };
    within(
        &format!("{case}: reclaim as {scope} against delay accounting"),
        streamer.value(&metrics, RECLAIM, &[("scope", scope)]),
        delay,
        0.2,
    );
    within(
        &format!("{case}: reclaim as {other}"),
        streamer.value(&metrics, RECLAIM, &[("scope", other)]),
        0.0,
        0.0,
    );
    Ok(std::fs::write("/proc/sys/vm/drop_caches", "1")?)
}

fn volume_read_time() -> Result<f64> {
    let stat = std::fs::read_to_string("/sys/block/vdb/stat")?;
    Ok(stat.split_whitespace().nth(3).context("a short stat")?.parse::<f64>()? / 1000.0)
}

fn scrape() -> Result<Metrics> {
    Metrics::of(AGENT)
}

/// A scrape whose sample was taken after this call.
fn settled() -> Result<Metrics> {
    let asked = Instant::now();
    loop {
        sleep(Duration::from_millis(500));
        let waited = asked.elapsed().as_secs_f64();
        let metrics = scrape()?;
        if metrics.sum("sample_age_seconds", &[]).is_some_and(|age| age + 0.1 < waited) {
            return Ok(metrics);
        }
    }
}

pub fn within(what: &str, measured: Option<f64>, truth: f64, tolerance: f64) {
    check(what, measured, truth, truth * (1.0 - tolerance)..=truth * (1.0 + tolerance));
}

pub fn check(what: &str, measured: Option<f64>, truth: f64, allowed: RangeInclusive<f64>) {
    Signal::Check(Check { what: what.to_owned(), measured, truth, allowed }).send();
}

/// A job in a pod of its own.
struct Worker {
    label: String,
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    fn hire(
        layout: Layout,
        name: &str,
        limit_mib: Option<usize>,
        threads: usize,
        task: Task,
    ) -> Result<Self> {
        let workload = Workload::Pod(name.to_owned());
        let mut command = layout.command(&layout.make(&workload, 0, limit_mib)?, "/bin/guest")?;
        command.args(["job", &serde_json::to_string(&Job { threads, task })?]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(process.stdout.take().context("no output")?).lines();
        output.next().context("the job died")??;
        Ok(Self { label: workload.label(), process, output })
    }

    fn start(&mut self) -> Result<Instant> {
        self.process.stdin.as_mut().context("no input")?.write_all(b"\n")?;
        Ok(Instant::now())
    }

    /// The seconds that the job reports.
    fn finish(&mut self) -> Result<f64> {
        let line = self.output.next().context("the job died")??;
        line.parse().with_context(|| line.clone())
    }

    fn value(&self, metrics: &Metrics, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        metrics.sum(name, &[&[("cgroup", self.label.as_str())], labels].concat())
    }
}
