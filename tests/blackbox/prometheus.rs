//! The metrics against a real Prometheus.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, process::Command, time::Duration};

use foreshock_lab::{ports::free_address, process::Running, scrape, tools};
use serde_json::Value;

use crate::{
    agent::eventually,
    host::{Host, MIB},
    workloads::HOSTILE,
};

#[test]
#[ignore = "fetches Prometheus; run `cargo xtask test`"]
fn promtool_is_silent_and_prometheus_reads_the_names_back() {
    let host = Host::v2();
    host.add_pod("web", 1, 300);
    host.set_heap(OsStr::from_bytes(HOSTILE), 64);
    let agent = host.agent();
    let metrics =
        agent.await_metric("cgroup_memory_held_bytes", &[("cgroup", "shop/web/app")], 300.0 * MIB);
    assert_eq!(metrics.promtool_complaints().unwrap(), "");

    let target = agent.url.trim_start_matches("http://");
    let config = include_str!("../../deploy/prometheus.yml");
    host.write("prometheus.yml", config.replace("127.0.0.1:9747", target).replace("15s", "1s"));
    let address = free_address().unwrap();
    let mut command =
        Command::new(tools::unpack("bookworm", "prometheus").unwrap().join("usr/bin/prometheus"));
    command
        .current_dir(host.path(""))
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={address}"));
    let _server = Running::logged("scraping-prometheus", command).unwrap();

    let stored = eventually(|| {
        let url = format!("http://{address}/api/v1/query?query=foreshock_cgroup_memory_held_bytes");
        let answer: Value =
            serde_json::from_str(&scrape::get(&url, Duration::from_secs(5)).ok()?).ok()?;
        answer["data"]["result"].as_array().filter(|series| !series.is_empty()).cloned()
    });
    let stored = stored.expect("Prometheus scrapes the agent");
    let value = |cgroup: &str| {
        stored
            .iter()
            .find(|series| series["metric"]["cgroup"] == cgroup)
            .map(|series| &series["value"][1])
    };
    assert_eq!(stored[0]["metric"]["node"], "127.0.0.1");
    assert_eq!(value("shop/web/app"), Some(&(300 << 20).to_string().into()));
    assert_eq!(value("/a\"b\\c\nd\x1b[31m\u{fffd}"), Some(&(64 << 20).to_string().into()));
}
