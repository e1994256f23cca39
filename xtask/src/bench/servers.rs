//! Starts the agent and its peers.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{
    process::{Running, number_after},
    scrape::{self, Metrics},
    tools,
    wait::{Fatal, retry},
};

use super::node::Node;

const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Server {
    pub name: &'static str,
    pub url: String,
    pub running: Running,
}

/// node_exporter, cAdvisor and offcputime.
pub fn fetch_peers() -> Result<[PathBuf; 3]> {
    tools::install(&["libelf1"])?;
    Ok([
        tools::unpack("bookworm", "prometheus-node-exporter")?
            .join("usr/bin/prometheus-node-exporter"),
        tools::unpack("bullseye", "cadvisor")?.join("usr/bin/cadvisor"),
        tools::unpack("bookworm", "libbpf-tools")?.join("usr/sbin/offcputime"),
    ])
}

impl Server {
    /// It records into a folder of the node's root, named after its port.
    pub fn agent(binary: &Path, node: &Node, probes: bool) -> Result<Self> {
        let (name, port) = if probes { ("Foreshock", 9747) } else { ("Foreshock, no eBPF", 9748) };
        let mut command = Command::new(binary);
        command.args(["run", &format!("--listen=127.0.0.1:{port}")]);
        command.args((!probes).then_some("--no-ebpf")).arg("--host-root").arg(node.root.path());
        command.arg("--record-dir").arg(node.root.path().join(port.to_string()));
        let agent = Self::start(name, port, &mut command)?;
        let attached = agent.metrics()?.sum("source_up", &[("source", "ebpf")]) == Some(1.0);
        ensure!(attached == probes, "the probes do not attach here; see `foreshock doctor`");
        Ok(agent)
    }

    pub fn peers(node: &Node) -> Result<[Self; 2]> {
        let [exporter, cadvisor, _] = fetch_peers()?;
        let no_runtime = node.root.path().join("absent.sock").display().to_string();
        let flags = ["-listen_ip=127.0.0.1", "-docker", &format!("unix://{no_runtime}")];
        Ok([
            Self::start(
                "node_exporter",
                9100,
                Command::new(exporter).arg("--web.listen-address=127.0.0.1:9100"),
            )?,
            Self::start(
                "cAdvisor",
                8080,
                Command::new(cadvisor).args(flags).args(["-containerd", &no_runtime]),
            )?,
        ])
    }

    /// Returns once it answers.
    fn start(name: &'static str, port: u16, command: &mut Command) -> Result<Self> {
        let url = format!("http://127.0.0.1:{port}");
        let mut server = Self { name, url, running: Running::quietly(command)? };
        // The interval is short because start-up is timed.
        let answer = retry(TIMEOUT, Duration::from_millis(5), || {
            ensure!(server.running.0.try_wait()?.is_none(), Fatal("it has exited"));
            server.get("/metrics")
        });
        answer.with_context(|| format!("{name} does not answer"))?;
        Ok(server)
    }

    pub fn get(&self, path: &str) -> Result<Vec<u8>> {
        scrape::get_bytes(&format!("{}{path}", self.url), TIMEOUT)
    }

    pub fn metrics(&self) -> Result<Metrics> {
        Ok(Metrics(String::from_utf8(self.get("/metrics")?)?))
    }

    /// The id and the size in bytes of each eBPF map that it holds.
    pub fn maps(&self) -> impl Iterator<Item = (u32, u64)> {
        self.running.process().descriptor_facts().filter_map(|facts| {
            Some((number_after(&facts, "map_id:")? as u32, number_after(&facts, "memlock:")?))
        })
    }
}
