//! `--record-dir`, `/recording` and `replay`.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    agent::{Agent, eventually},
    command::{foreshock, refusal, stdout},
    host::Host,
    workloads::{HOSTILE, burst},
};

fn recording_agent(host: &Host) -> Agent {
    Agent::start(host.command().arg("--record-dir").arg(host.path("record")))
}

fn replay_text(path: impl AsRef<OsStr>, flags: &[&str]) -> String {
    stdout(foreshock(&["replay"]).arg(path).args(flags))
}

pub fn replay(path: impl AsRef<OsStr>) -> Value {
    serde_json::from_str(&replay_text(path, &["--json"])).unwrap()
}

pub fn trace(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/traces").join(name)
}

/// An agent that has a critical warning, and has it on disk.
fn warned_agent(host: &Host, cgroup: &Path) -> Agent {
    host.set_heap(cgroup, 1);
    let agent = recording_agent(host);
    agent.get("/healthz");
    burst(host, &agent, cgroup);
    let is_on_disk = || replay_text(host.path("record"), &[]).contains("critical").then_some(());
    eventually(is_on_disk).expect("a warning is written at once");
    agent
}

#[test]
fn a_restart_keeps_the_warning_and_only_a_reset_is_reported() {
    let host = Host::v2();
    let agent = warned_agent(&host, "hog".as_ref());
    let since = agent.status()["warnings"][0]["since"].clone();
    drop(agent);

    let status = recording_agent(&host).status();
    assert_eq!((&status["warnings"][0]["since"], &status["previous_boot"]), (&since, &Value::Null));

    host.write("proc/sys/kernel/random/boot_id", "second\n");
    // The next agent of the same boot still knows.
    for _ in 0..2 {
        let agent = recording_agent(&host);
        let labels = [("kind", "memory_exhaustion"), ("culprit", "/hog")];
        assert!(
            eventually(|| agent.metrics().sum("previous_boot_end_timestamp_seconds", &labels))
                .is_some()
        );
        let status = agent.status();
        assert_eq!(
            (&status["previous_boot"]["culprit"]["cgroup"], &status["warnings"][0]),
            (&"/hog".into(), &Value::Null)
        );
        assert!(
            agent
                .stop()
                .1
                .iter()
                .any(|line| line["culprit"] == "/hog" && line["ended_at"].is_string())
        );
    }
    assert!(
        replay_text(host.path("record"), &[]).contains("node rebooted; the boot ended uncleanly")
    );
}

#[test]
fn a_clean_stop_under_a_warning_is_no_reset() {
    let host = Host::v2();
    assert!(warned_agent(&host, "hog".as_ref()).stop().0.success());
    host.write("proc/sys/kernel/random/boot_id", "second\n");
    let agent = recording_agent(&host);
    agent.await_metric("source_up", &[("source", "recorder")], 1.0);
    assert_eq!(agent.status()["previous_boot"], Value::Null);
}

#[test]
fn replay_gives_the_live_warnings_from_an_agent_or_its_folder_and_names_stay_text() {
    let host = Host::v2();
    let agent = warned_agent(&host, OsStr::from_bytes(HOSTILE).as_ref());
    let live = agent.status()["warnings"][0].clone();
    let bare_address = agent.url.trim_start_matches("http://").to_owned();
    let folder = host.path("record").display().to_string();
    for source in [
        format!("{}/", agent.url),
        format!("{}/recording", agent.url),
        bare_address,
        folder.clone(),
    ] {
        let replay = replay(&source);
        assert_eq!(replay["warnings"], replay["recorded_warnings"]);
        let last = replay["warnings"].as_array().unwrap().last().unwrap();
        assert_eq!((&last["at"], &last["culprit"]), (&live["since"], &live["culprit"]), "{source}");
    }
    let text = replay_text(&folder, &[]);
    assert!(text.contains("c\\nd\\u{1b}[31m") && !text.contains('\x1b'), "{text}");
    assert_eq!(fs::metadata(folder).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_second_agent_on_the_folder_refuses() {
    let host = Host::v2();
    let _first = recording_agent(&host);
    let line = refusal(
        host.command().args(["--listen", "127.0.0.1:0", "--record-dir"]).arg(host.path("record")),
    );
    assert!(line.contains("another agent"), "{line}");
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_the_recording() {
    let host = Host::v2();
    let agent = Agent::start(host.command().args(["--record-dir", "/proc/no-such-folder"]));
    agent.await_metric("source_up", &[("source", "recorder")], 0.0);
    assert!(
        eventually(|| agent
            .metrics()
            .sum("recorder_dropped_samples_total", &[])
            .filter(|&lost| lost > 0.0))
        .is_some()
    );
    assert_eq!(agent.get("/healthz"), "ok\n");
}

#[test]
fn what_is_no_recording_gets_a_clear_refusal() {
    let host = Host::v2();
    let mut newer = fs::read(trace("format-1.foreshock")).unwrap();
    newer[8] = 2;
    let checksum = crc32fast::hash(&newer[..20]);
    newer[20..24].copy_from_slice(&checksum.to_le_bytes());
    host.write("newer.foreshock", newer);
    let agent = host.agent();
    for (path, cause) in [
        (host.path("proc/meminfo"), "not a Foreshock recording"),
        (host.path("newer.foreshock"), "format 2"),
        (host.path("sys"), "no .foreshock file"),
        (host.path("absent"), "No such file"),
        (agent.url.clone().into(), "--record-dir"),
    ] {
        let line = refusal(foreshock(&["replay"]).arg(path));
        assert!(line.contains(cause), "{line}");
    }
}

#[test]
fn a_cut_file_says_what_was_skipped() {
    let host = Host::v2();
    let whole = fs::read(trace("format-1.foreshock")).unwrap();
    host.write("cut.foreshock", &whole[..whole.len() - 1]);
    let text = replay_text(host.path("cut.foreshock"), &[]);
    assert!(
        text.contains(&format!(" to {} of ", whole.len() - 1)) && text.contains("lab/leaker/app"),
        "{text}"
    );
}

/// Never record this file anew: it stands for what users have on their disks.
#[test]
fn a_recording_of_the_first_format_opens_whole() {
    let replay = replay(trace("format-1.foreshock"));
    assert_eq!((&replay["samples"], &replay["skipped"]), (&127.into(), &Value::Array(Vec::new())));
    let recorded = replay["recorded_warnings"].as_array().unwrap();
    let severities: Vec<_> =
        recorded.iter().map(|warning| warning["severity"].as_str().unwrap()).collect();
    assert_eq!(severities, ["info", "warning", "critical"]);
    assert_eq!(replay["breaks"][0]["previous_boot"]["culprit"]["cgroup"], "lab/leaker/app");
}

/// Never record this file anew either. It is a later segment of a simulated leak, and starts with
/// a checkpoint under a warning.
#[test]
fn an_agent_resumes_the_history_and_the_warning_of_a_first_format_checkpoint() {
    let path = trace("format-1-checkpoint.foreshock");
    let replay = replay(&path);
    for list in ["warnings", "recorded_warnings"] {
        let changes = replay[list].as_array().unwrap().iter();
        let changes: Vec<_> =
            changes.map(|it| format!("{} {}", it["change"], it["severity"])).collect();
        assert_eq!(changes, [r#""open" "warning""#, r#""escalated" "critical""#], "{list}");
    }

    let (engine, _) = foreshock::replay::recover(&[&path], Some("first"));
    let [incident] = &engine.tracker.incidents[..] else { panic!("{:?}", engine.tracker) };
    let warning = foreshock::snapshot::Warning::of(incident);
    assert_eq!(warning.culprit_label(), Some("sim/checkout-7d9f/app"));
    // The file's own samples hold a third of this growth. The checkpoint has the rest.
    assert!(warning.summary.raw().contains("has grown by 7."), "{warning:?}");
}
