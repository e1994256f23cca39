//! What the agent makes of sources that work, are missing or are broken.

use crate::{
    agent::eventually,
    host::{Host, MIB},
};

const HELD: &str = "cgroup_memory_held_bytes";

#[test]
fn what_an_old_kernel_cannot_measure_has_no_series() {
    let host = Host::v1();
    host.add_pod("web", 1, 300);
    let metrics = host.agent().await_metric(HELD, &[("cgroup", "shop/web/app")], 300.0 * MIB);
    for name in [
        "cgroup_reclaim_seconds_total",
        "cgroup_block_io_requests_total",
        "cgroup_refault_bytes_total",
        "cgroup_pressure_seconds_total",
        "cgroup_oom_kills_total",
        "pressure_seconds_total",
        "oom_kills_total",
    ] {
        assert_eq!(metrics.sum(name, &[]), None, "{name}");
    }
    assert_eq!(metrics.sum("source_up", &[("source", "ebpf")]), Some(0.0));
    assert_eq!(metrics.sum("memory_headroom_bytes", &[]), Some((8192.0 - 1200.0) * MIB));
}

#[test]
fn one_broken_file_costs_nothing_else() {
    let host = Host::v2();
    let broken = host.cgroup(host.add_pod("broken", 1, 100)).join("memory.stat");
    std::fs::remove_file(&broken).unwrap();
    nix::unistd::mkfifo(&broken, nix::sys::stat::Mode::S_IRWXU).unwrap();
    host.add_pod("fine", 2, 200);
    host.write("proc/loadavg", b"\xff\xfe");
    std::fs::remove_file(host.path("proc/diskstats")).unwrap();

    let metrics =
        host.agent().await_metric(HELD, &[("pod", "fine"), ("container", "app")], 200.0 * MIB);
    assert_eq!(metrics.sum(HELD, &[("cgroup", "shop/broken/app")]), Some(100.0 * MIB));
    for (source, up) in [("tasks", 0.0), ("disks", 0.0), ("memory", 1.0), ("cgroup_stats", 1.0)] {
        assert_eq!(metrics.sum("source_up", &[("source", source)]), Some(up), "{source}");
    }
}

#[test]
fn without_probes_a_blocked_thread_is_charged_to_its_pod() {
    let host = Host::v2();
    let container = host.add_pod("stuck", 1, 10);
    host.add_pod("idle", 2, 10);
    // As a pod sees it, from inside its own cgroup namespace.
    let relative = container.strip_prefix("kubepods").unwrap();
    host.write("proc/70/task/71/cgroup", format!("0::/../../..{relative}\n"));
    host.write("proc/70/task/71/status", b"Name:\ta) \\nState:\\tS \xc3\nState:\tD (disk sleep)\n");

    let agent = host.agent();
    let waited = |pod| {
        agent.metrics().sum("cgroup_dstate_seconds_total", &[("pod", pod), ("cause", "unknown")])
    };
    assert!(eventually(|| waited("stuck").filter(|&seconds| seconds > 0.5)).is_some());
    assert_eq!(waited("idle"), Some(0.0));
    assert_eq!(agent.status()["workloads"][0]["pod"], "stuck");
}

#[test]
fn an_oom_kill_counts_once_and_those_before_the_agent_do_not() {
    let host = Host::v2();
    let container = host.add_pod("web", 1, 10);
    let set_kills = |count| {
        for cgroup in std::path::Path::new(&container).ancestors().take(4) {
            host.write(
                host.cgroup(cgroup).join("memory.events"),
                format!("oom 9\noom_kill {count}\n"),
            );
        }
        host.write("proc/vmstat", format!("oom_kill {count}\n"));
    };
    set_kills(5);
    let agent = host.agent();
    agent.await_metric("cgroup_oom_kills_total", &[], 0.0);
    set_kills(7);
    let metrics = agent.await_metric("cgroup_oom_kills_total", &[("cgroup", "shop/web/app")], 2.0);
    assert_eq!(metrics.sum("cgroup_oom_kills_total", &[]), Some(2.0));
}
