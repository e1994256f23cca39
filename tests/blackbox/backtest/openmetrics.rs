//! A real Prometheus, loaded through promtool with the series that a kube-prometheus-stack keeps.

use std::{collections::BTreeMap, fmt::Write, fs, process::Command, time::Duration};

use foreshock_lab::{ports::free_address, process::Running, scrape, tools, wait::wait_for};
use tempfile::TempDir;

use super::trace::{MEMORY, MIB, Row};
use crate::command::stdout;

/// What a node uses outside its pods.
pub const OUTSIDE: u64 = 1024 * MIB;

/// For each series, its values by time.
#[derive(Default)]
pub struct Series(BTreeMap<String, BTreeMap<u64, u64>>);

impl Series {
    pub fn add(&mut self, series: String, time: u64, value: u64) {
        self.0.entry(series).or_default().insert(time, value);
    }

    /// `labels` ends in a comma, or is empty.
    pub fn add_containers(&mut self, labels: &str, rows: &[Row]) {
        for Row { time, workload, held } in rows {
            let [namespace, pod, container] = workload.split('/').collect::<Vec<_>>()[..] else {
                panic!("{workload} is no container");
            };
            let pod = format!("{labels}namespace=\"{namespace}\",pod=\"{pod}\"");
            let own = format!("{pod},container=\"{container}\"");
            self.add(format!("container_memory_rss{{{own}}}"), *time, *held);
            self.add(format!("container_memory_rss{{{pod}}}"), *time, *held);
            self.add(
                format!("container_memory_working_set_bytes{{{own}}}"),
                *time,
                held + 90 * MIB,
            );
        }
    }

    /// node_exporter's series carry no node's name, so kube-state-metrics has to tell it.
    pub fn add_node(&mut self, node: &str, address: &str, rows: &[Row]) {
        for step in rows.chunk_by(|a, b| a.time == b.time) {
            let (time, held) = (step[0].time, step.iter().map(|row| row.held).sum());
            let exporter = format!("{{instance=\"{address}:9100\"}}");
            self.add(format!("node_memory_MemTotal_bytes{exporter}"), time, MEMORY + OUTSIDE);
            self.add(
                format!("node_memory_MemAvailable_bytes{exporter}"),
                time,
                MEMORY.saturating_sub(held),
            );
            self.add(
                format!("kube_node_info{{node=\"{node}\",internal_ip=\"{address}\"}}"),
                time,
                1,
            );
        }
    }
}

pub struct Server {
    pub address: std::net::SocketAddr,
    _process: Running,
    _folder: TempDir,
}

impl Server {
    pub fn start(name: &str, series: &Series, flags: &[&str]) -> Self {
        let (folder, mut text) = (tempfile::tempdir().unwrap(), String::new());
        for (series, points) in &series.0 {
            points
                .iter()
                .for_each(|(time, value)| writeln!(text, "{series} {value} {time}").unwrap());
        }
        fs::write(folder.path().join("series"), text + "# EOF\n").unwrap();
        fs::write(folder.path().join("prometheus.yml"), "").unwrap();
        let program = |name: &str| {
            let root = tools::unpack("bookworm", "prometheus").unwrap();
            let mut command = Command::new(root.join("usr/bin").join(name));
            command.current_dir(folder.path());
            command
        };
        let load = "tsdb create-blocks-from --max-block-duration=60h openmetrics series data";
        stdout(program("promtool").args(load.split(' ')));

        let (address, mut command) = (free_address().unwrap(), program("prometheus"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]).args(flags);
        command
            .arg("--storage.tsdb.retention.time=100y")
            .arg(format!("--web.listen-address={address}"));
        let process = Running::logged(name, command).unwrap();
        let ready = format!("http://{address}/api/v1/labels");
        wait_for("Prometheus", || scrape::get(&ready, Duration::from_secs(5))).unwrap();
        Self { address, _process: process, _folder: folder }
    }
}
