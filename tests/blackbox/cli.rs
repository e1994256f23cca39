//! Starting, stopping, and what a mistake looks like.

use std::net::TcpListener;

use crate::{
    agent::Agent,
    command::{foreshock, refusal},
    host::Host,
};

#[test]
fn a_taken_port_is_one_clear_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let line = refusal(Host::v2().command().args(["--listen", &address]));
    assert!(line.contains(&address) && line.contains("in use"), "{line}");
}

#[test]
fn a_wrong_host_root_is_one_clear_line() {
    let empty = tempfile::tempdir().unwrap();
    let line = refusal(
        foreshock(&["run", "--listen", "127.0.0.1:0"]).env("FORESHOCK_HOST_ROOT", empty.path()),
    );
    assert!(
        line.contains("--host-root") && line.contains(empty.path().to_str().unwrap()),
        "{line}"
    );
}

#[test]
fn a_bad_flag_is_one_clear_line() {
    for (flags, cause) in [
        (&["--lisen", "x"][..], "--listen"),
        (&["--max-cgroups", "many"], "many"),
        (&["--listen", "9747"], "HOST:PORT"),
        (&["--log-format", "xml"], "text, json"),
    ] {
        let line = refusal(foreshock(&["run"]).args(flags));
        assert!(line.contains(cause), "{line}");
    }
}

#[test]
fn sigterm_exits_cleanly_and_a_missing_source_was_logged_once() {
    let host = Host::v1();
    let agent = Agent::start(
        foreshock(&["run"])
            .env("FORESHOCK_NO_EBPF", "1")
            .env("FORESHOCK_RECORD_DIR", "")
            .env("FORESHOCK_HOST_ROOT", host.path("")),
    );
    assert_eq!(agent.get("/healthz"), "ok\n");
    host.write("proc/loadavg", "0.10 0.20 0.30 1/400 4000\n");
    agent.await_metric("tasks", &[], 400.0);

    let (status, log) = agent.stop();
    assert!(status.success());
    let missing: Vec<_> = log.iter().filter_map(|line| line["source"].as_str()).collect();
    assert_eq!(missing, ["psi", "ebpf"]);
    assert!(
        log.iter()
            .any(|line| line["problem"].as_str().is_some_and(|problem| problem.contains("psi=1")))
    );
}
