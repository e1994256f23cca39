//! The installed binary on this machine's own kernel. `cargo xtask test` installs
//! it and runs these as root. They put no strain on the machine.

#[path = "../blackbox/agent.rs"]
mod agent;

use std::{
    fs,
    io::Write,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use agent::{Agent, eventually};

fn foreshock() -> PathBuf {
    std::env::var_os("INSTALLED_FORESHOCK").expect("run through `cargo xtask test`").into()
}

fn status_kib(agent: &Agent, key: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", agent.process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs root; run `cargo xtask test`"]
fn the_probes_attach_and_count_and_the_agent_is_small_and_locked() {
    let agent = Agent::start(Command::new(foreshock()).arg("run"));
    assert_eq!(
        agent.metrics().sum("source_up", &[("source", "ebpf")]),
        Some(1.0),
        "{}",
        agent.status()
    );

    let requests = || agent.metrics().sum("cgroup_block_io_requests_total", &[]).unwrap();
    let before = requests();
    let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for _ in 0..50 {
        file.write_all(&[1; 4096]).and_then(|()| file.sync_data()).unwrap();
    }
    assert!(eventually(|| (requests() >= before + 50.0).then_some(())).is_some());
    assert_eq!(
        agent.await_metric("ebpf_dropped_updates_total", &[], 0.0).promtool_complaints().unwrap(),
        ""
    );

    assert!(status_kib(&agent, "VmRSS") <= 16 * 1024);
    assert!(status_kib(&agent, "VmLck") >= status_kib(&agent, "VmRSS") - 64);
    assert!(agent.stop().0.success());
}

#[test]
#[ignore = "needs root; run `cargo xtask test`"]
fn an_ordinary_user_is_told_how_to_get_the_probes() {
    const NOBODY: u32 = 65_534;
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    // Copied by another process: a child forked here could hold the copy open for writing.
    assert!(Command::new("cp").arg(foreshock()).arg(folder.path()).status().unwrap().success());
    let agent = Agent::start(
        Command::new(folder.path().join("foreshock")).arg("run").uid(NOBODY).gid(NOBODY),
    );

    let metrics = agent.await_metric("source_up", &[("source", "ebpf")], 0.0);
    assert!(metrics.sum("memory_headroom_bytes", &[]) > Some(0.0));
    assert!(metrics.sum("cgroup_dstate_seconds_total", &[("cause", "unknown")]).is_some());
    let (_, log) = agent.stop();
    let told: Vec<_> = log.iter().filter(|line| line["source"] == "ebpf").collect();
    assert!(
        matches!(told[..], [line] if line["problem"].as_str().unwrap().contains("CAP_BPF")),
        "{log:?}"
    );
}
