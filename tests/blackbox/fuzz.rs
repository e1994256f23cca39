//! Damages every file that the agent parses, and sends what it makes of them through
//! the detectors and the metrics. `FUZZ_ROUNDS` makes it run longer.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use fastrand::Rng;
use foreshock::{engine::Engine, outputs::metrics, snapshot::Snapshots};

use crate::{host::Host, oddities::centos_7, reader::Reader};

const WORKERS: [&str; 6] =
    ["cgroup-stats", "daemons", "names", "swap-files", "threads", "wait-sites"];

const NUMBERS: [&str; 9] = [
    "0",
    "-1",
    "1e999",
    "NaN",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
];

fn modern() -> Host {
    let host = Host::v2();
    let container = host.cgroup(host.add_pod("web", 1, 100));
    let pressure = "some avg10=0.00 avg60=0.00 avg300=0.00 total=5\n";
    for (file, text) in [
        ("memory.max", "209715200\n"),
        ("memory.swap.max", "0\n"),
        ("memory.swap.current", "4096\n"),
        ("memory.events", "oom_kill 1\n"),
        ("memory.pressure", pressure),
        ("io.stat", "8:0 rios=2 wios=3\n"),
        ("cpu.stat", "usage_usec 70\n"),
        ("pids.current", "3\n"),
        ("pids.max", "90\n"),
    ] {
        host.write(container.join(file), text);
    }
    let meminfo = fs::read_to_string(host.path("proc/meminfo")).unwrap();
    host.write("proc/meminfo", meminfo + "SwapTotal: 900 kB\nSwapFree: 500 kB\nDirty: 4 kB\n");
    host.write("proc/swaps", "Filename Type Size Used Priority\n/dev/zram0 partition 900 400 1\n");
    host.write("sys/block/zram0/mm_stat", "40000000 1 9000000 0\n");
    host.write("proc/spl/kstat/zfs/arcstats", "c_min 4 10\nsize 4 40\n");
    host.write("proc/sys/kernel/pid_max", "500\n");
    host.write("proc/7/task/7/cgroup", "0::/../kubepods\n");
    host.write("proc/7/task/7/status", "Name:\ta\nState:\tD\nVmSize:\t4 kB\n");
    host
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let nested = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    let mut files: Vec<_> = nested.filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn damage(text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut text, at) = (text.to_vec(), rng.usize(..=text.len()));
    match rng.usize(..6) {
        0 => text.truncate(at),
        1 => drop(text.drain(at..rng.usize(at..=text.len()))),
        2 => text.insert(at, rng.u8(..)),
        3 => text.extend_from_within(at..),
        _ => {
            let runs = text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            let swapped = runs.flat_map(|run| match run[0].is_ascii_digit() && rng.bool() {
                true => rng.choice(NUMBERS).unwrap().as_bytes(),
                false => run,
            });
            text = swapped.copied().collect();
        }
    }
    text
}

#[test]
fn no_text_in_any_file_makes_a_thread_panic() {
    static WORKER_PANICKED: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let is_worker = std::thread::current().name().is_some_and(|name| WORKERS.contains(&name));
        WORKER_PANICKED.fetch_or(is_worker, Ordering::Relaxed);
        report(panic);
    }));

    let rounds = std::env::var("FUZZ_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    for host in [centos_7(), modern()] {
        let read = |path| (fs::read(&path).unwrap(), path);
        let originals: Vec<_> = files(&host.path("")).into_iter().map(read).collect();
        for seed in 0..rounds {
            let (mut rng, mut reader) = (Rng::with_seed(seed), Reader::of(&host).unwrap());
            let (mut engine, mut snapshots) = (Engine::default(), Snapshots::new(50));
            for _ in 0..8 {
                for (text, path) in &originals {
                    if rng.usize(..4) == 0 {
                        fs::write(path, damage(text, &mut rng)).unwrap();
                    }
                }
                let sample = reader.sample();
                let events = engine.step(&sample);
                let snapshot = snapshots.take(sample, &engine, &events, None);
                assert!(metrics::render(snapshot, Duration::ZERO).contains("foreshock_source_up"));
            }
            assert!(!WORKER_PANICKED.load(Ordering::Relaxed), "seed {seed}");
            originals.iter().for_each(|(text, path)| fs::write(path, text).unwrap());
        }
    }
}
