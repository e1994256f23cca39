//! The packaged binary on this machine's own kernel. `cargo xtask test` unpacks it and
//! runs these as root. They put no strain on the machine.

#[path = "../blackbox/agent.rs"]
mod agent;

use std::{
    fs,
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use agent::{Agent, eventually};
use foreshock_lab::process::Process;
use nix::fcntl::{SpliceFFlags, splice};

fn foreshock() -> PathBuf {
    std::env::var_os("LAB_AGENT").expect("run through `cargo xtask test`").into()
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

    let kib = |key| agent.process().status_kib(key).unwrap();
    assert!(kib("VmRSS") <= 16 * 1024);
    assert!(kib("VmLck") >= kib("VmRSS") - 64);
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

#[test]
#[ignore = "needs root; run `cargo xtask test`"]
fn every_thread_has_given_up_what_only_start_up_needs() {
    const PERFMON: u64 = 1 << 38;
    const SYSLOG: u64 = 1 << 34;
    const SYS_ADMIN: u64 = 1 << 21;
    const KILL: u64 = 1 << 5;
    let agent = Agent::start(Command::new(foreshock()).arg("run"));
    agent.await_metric("source_up", &[("source", "ebpf")], 1.0);
    let threads: Vec<_> = agent.process().threads("status").collect();
    assert!(!threads.is_empty());
    for (_, status) in threads {
        let permitted = status.lines().find_map(|line| line.strip_prefix("CapPrm:\t")).unwrap();
        let permitted = u64::from_str_radix(permitted, 16).unwrap();
        assert_eq!(permitted & (PERFMON | SYSLOG | SYS_ADMIN | KILL), 0, "{status}");
        assert!(status.contains("NoNewPrivs:\t1"));
    }
}

#[test]
#[ignore = "needs root; run `cargo xtask test`"]
fn a_wait_site_needs_no_right_to_trace() {
    let mut command = Command::new("setpriv");
    let agent = Agent::start(command.arg("--bounding-set=-sys_ptrace").arg(foreshock()).arg("run"));
    agent.await_metric("source_up", &[("source", "ebpf")], 1.0);

    // A splice into a full socket holds the pipe's mutex, so a reader waits in D state.
    let (pipe, mut pipe_input) = std::io::pipe().unwrap();
    let (mut socket, peer) = UnixStream::pair().unwrap();
    socket.set_nonblocking(true).unwrap();
    while socket.write(&[0; 4096]).is_ok() {}
    socket.set_nonblocking(false).unwrap();
    pipe_input.write_all(b"data").unwrap();
    let site = std::thread::scope(|scope| {
        let splicer = std::thread::Builder::new().name("splicer".to_owned());
        splicer
            .spawn_scoped(scope, || splice(&pipe, None, &socket, None, 4, SpliceFFlags::empty()))
            .unwrap();
        let own = Process(std::process::id());
        eventually(|| own.threads("stat").find(|(_, stat)| stat.contains("(splicer) S")));
        scope.spawn(|| (&pipe).read(&mut [0]));
        let site = eventually(|| {
            let status = agent.status();
            let mut warnings = status["warnings"].as_array()?.iter();
            let stuck = warnings.find(|warning| warning["kind"] == "tasks_stuck")?;
            Some(stuck["victims"][0]["wait_site"].as_str().map(str::to_owned))
        });
        drop((peer, pipe_input));
        site
    });
    assert!(site.clone().flatten().is_some_and(|site| site.contains("pipe_read")), "{site:?}");
}
