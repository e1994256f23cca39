//! `status`, `/`, `report`, and the manners of the command line.

use std::{
    ffi::OsStr,
    io::{Read, Write},
    net::TcpListener,
    os::unix::ffi::OsStrExt,
    process::{Command, Output, Stdio},
};

use serde_json::{Value, json};

use crate::{
    agent::Agent,
    command::{foreshock, outcome, refusal, stdout},
    host::Host,
    recording::trace,
    workloads::burst,
};

/// A cgroup's name may hold anything but a slash. U+009B starts an escape sequence too.
pub const MARKUP: &[u8] = b"<img src=x onerror=a()>\"'&\n\x1b[2J\xc2\x9b\xff";
pub const MARKUP_AS_TEXT: &str = "<img src=x onerror=a()>\"'&\\n\\u{1b}[2J\\u{9b}\u{fffd}";

pub fn report(scenario: &str, flags: &[&str]) -> String {
    let recording = trace(&format!("{scenario}.foreshock"));
    stdout(foreshock(&["report"]).arg(recording).args(flags))
}

/// A recording agent whose critical warning names [`MARKUP`].
pub fn agent_with_a_hostile_culprit(host: &Host) -> Agent {
    let cgroup = OsStr::from_bytes(MARKUP);
    host.set_heap(cgroup, 1);
    let agent = Agent::start(host.command().arg("--record-dir").arg(host.path("record")));
    agent.get("/healthz");
    burst(host, &agent, cgroup.as_ref());
    agent
}

/// Answers one request with `body`, and returns its address.
fn serve_once(body: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let _ = client.read(&mut [0; 4096]);
        write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    });
    address
}

#[test]
fn a_healthy_node_is_exit_code_0_however_it_is_named() {
    let host = Host::v2();
    (0..30).for_each(|number| drop(host.add_pod(&format!("web-{number}"), number, 8)));
    let agent = host.agent();
    agent.await_metric("cgroup_memory_held_bytes", &[("pod", "web-29")], 8.0 * crate::host::MIB);
    let port = agent.url.rsplit(':').next().unwrap();
    for command in [
        &mut foreshock(&["status", "--url", &format!("{}/", agent.url)]),
        &mut foreshock(&["status", &format!("localhost:{port}/metrics")]),
        foreshock(&["status"]).env("FORESHOCK_URL", &agent.url),
        foreshock(&["status"]).env("FORESHOCK_LISTEN", format!("0.0.0.0:{port}")),
    ] {
        let (code, screen) = outcome(command);
        assert!(code == 0 && screen.starts_with("HEALTHY"), "{screen}");
        assert!(screen.contains("out of 8.0 GiB"), "{screen}");
    }
    let (_, json) = outcome(&mut foreshock(&["status", "--json", &agent.url]));
    let listed = |json: &str| {
        serde_json::from_str::<Value>(json).unwrap()["workloads"].as_array().unwrap().len()
    };
    assert_eq!((listed(&json), listed(&agent.get("/status?all"))), (20, 31));
}

#[test]
fn a_critical_node_is_exit_code_2_and_its_culprits_name_stays_text_in_every_view() {
    let host = Host::v2();
    let agent = agent_with_a_hostile_culprit(&host);
    let steers = |text: &str| text.contains(|letter: char| letter.is_control() && letter != '\n');

    let (code, screen) = outcome(&mut foreshock(&["status", &agent.url]));
    assert!(code == 2 && screen.starts_with("CRITICAL"), "{screen}");
    let doctor = outcome(foreshock(&["doctor", "--no-ebpf", "--host-root"]).arg(host.path("")));
    for text in [screen, agent.get("/status.txt"), doctor.1] {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(MARKUP_AS_TEXT) && !steers(&text), "{text}");
    }

    let (code, json) = outcome(&mut foreshock(&["status", "--json", &agent.url]));
    let culprit = &serde_json::from_str::<Value>(&json).unwrap()["warnings"][0]["culprit"];
    assert_eq!(culprit["cgroup"], format!("/{}", String::from_utf8_lossy(MARKUP)));
    assert!(code == 2 && !steers(&json) && !steers(&agent.get("/status")));

    for page in [agent.get("/"), outcome(&mut foreshock(&["report", &agent.url])).1] {
        assert!(page.contains("onerror=a()") && !page.contains("<img") && !steers(&page));
    }
}

#[test]
fn the_exit_code_follows_the_worst_warning_and_a_stale_sample_is_not_healthy() {
    let warning = |severity| {
        json!({"kind": "a_newer_kind", "severity": severity, "contributors": [], "victims": [],
            "summary": "s", "advice": "a", "since": "2026-03-01T03:00:00Z"})
    };
    for (warnings, age, code) in [
        (vec![warning("info")], 0, 0),
        (vec![warning("warning")], 0, 1),
        (vec![], 20, 3),
        (vec![warning("critical")], 20, 2),
    ] {
        let status = json!({"warnings": warnings, "workloads": [], "sources": [],
            "memory": {"headroom_bytes": 1, "headroom_best_case_bytes": 1, "capacity_bytes": 2},
            "sampled_at": "2026-03-01T03:00:00Z", "sample_age_seconds": age});
        let (found, screen) = outcome(&mut foreshock(&["status", &serve_once(status.to_string())]));
        assert_eq!((found, screen.contains("Stale")), (code, age > 0), "{screen}");
    }
}

#[test]
fn no_answer_is_exit_code_3_and_one_clear_line() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // The local end of a connection is a port on which nothing listens.
    let taken = std::net::TcpStream::connect(silent.local_addr().unwrap()).unwrap();
    for (address, cause) in [
        (taken.local_addr().unwrap().to_string(), "refused"),
        (silent.local_addr().unwrap().to_string(), "no answer within 0.5 s"),
        (serve_once("<html>".to_owned()), "not a Foreshock agent"),
        ("https://127.0.0.1".to_owned(), "plain http://"),
    ] {
        let Output { status, stderr, .. } =
            foreshock(&["status", "--timeout", "0.5", "--url", &address]).output().unwrap();
        let line = String::from_utf8(stderr).unwrap();
        assert!(
            status.code() == Some(3) && line.contains(cause) && line.lines().count() == 1,
            "{line}"
        );
    }
}

#[test]
fn a_report_tells_the_story_in_order_and_keeps_the_culprit_from_the_victims() {
    let page = report("format-1", &[]);
    let timeline = page.split_once("class=\"timeline\"").unwrap().1;
    let told =
        ["First signal", "Warning", "Critical", "First harm", "The node rebooted", "Last sample"];
    let places = told.map(|words| timeline.find(words).expect(words));
    assert!(places.is_sorted(), "{places:?}");
    let section = |class| page.split_once(class).unwrap().1.split_once("</section>").unwrap().0;
    assert!(section("class=\"culprits\"").contains("lab/leaker/app"));
    let victims = section("class=\"victims\"");
    assert!(victims.contains("lab/web-") && !victims.contains("leaker"), "{victims}");
    for words in
        ["before the first harm", "forecast made at", "lab/leaker/app (culprit)", "no samples"]
    {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_report_shows_the_culprit_at_its_worst_and_not_after_the_recovery() {
    assert!(report("tmpfs", &[]).contains("which holds 476 MiB"));
}

#[test]
fn every_scenarios_report_has_the_verdict_that_it_earns() {
    use foreshock_lab::{catalogue, scenario::Expect};
    for (name, _) in catalogue::ALL {
        let page = report(name, &[]);
        let is_right = match catalogue::find(name, 0).unwrap().expect {
            Expect::Quiet { .. } => page.contains("<title>HEALTHY"),
            Expect::Loud { kind, .. } => !page.contains("<title>HEALTHY") && page.contains(kind),
        };
        assert!(is_right && !page.contains("NaN"), "{name}");
    }
}

#[test]
fn a_report_can_be_narrowed_and_never_overwrites_a_recording() {
    let recording = trace("steady-leak.foreshock");
    let first =
        crate::recording::replay(&recording)["first_sample_at"].as_str().unwrap().to_owned();
    assert!(report("steady-leak", &["--to", &first]).contains("<title>HEALTHY"));
    let line = refusal(foreshock(&["report", "--to", "1999-01-01"]).arg(&recording));
    assert!(line.contains(&first), "{line}");

    let folder = tempfile::tempdir().unwrap();
    let (copy, page) = (folder.path().join("copy"), folder.path().join("page.html"));
    std::fs::copy(recording, &copy).unwrap();
    assert!(refusal(foreshock(&["report", "-o"]).args([&copy, &copy])).contains("a recording"));
    assert_eq!(outcome(foreshock(&["report", "--output"]).args([&page, &copy])).0, 0);
    assert_eq!(std::fs::read_to_string(page).unwrap(), report("steady-leak", &[]));
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let host = Host::v2();
    let agent = host.agent();
    let has_colour = |variables: &[(&str, &str)]| {
        outcome(foreshock(&["status", &agent.url]).envs(variables.iter().copied()))
            .1
            .contains('\x1b')
    };
    let (force, never) = (("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1"));
    assert_eq!([&[][..], &[force], &[force, never]].map(has_colour), [false, true, false]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (host, recording) = (Host::v2(), trace("steady-leak.foreshock"));
    let (agent, recording, root) = (host.agent(), recording.to_str().unwrap(), host.path(""));
    for arguments in [
        &["status", &agent.url][..],
        &["report", recording],
        &["replay", recording],
        &["doctor", "--no-ebpf", "--host-root", root.to_str().unwrap()],
        &["completions", "bash"],
        &["--help"],
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = foreshock(arguments).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

#[test]
fn every_command_has_examples_and_every_flag_a_twin_and_a_completion() {
    let (_, script) = outcome(&mut foreshock(&["completions", "bash"]));
    for command in ["run", "status", "top", "replay", "report", "backtest", "doctor"] {
        let (_, help) = outcome(&mut foreshock(&[command, "--help"]));
        assert!(help.contains("Examples:"), "{command}");
        let flags = help.lines().filter(|line| {
            line.len() - line.trim_start().len() <= 6 && line.trim().starts_with('-')
        });
        let flags = flags
            .filter_map(|line| line.split_whitespace().find_map(|word| word.strip_prefix("--")));
        for flag in flags.filter(|flag| *flag != "help") {
            let twin = format!("FORESHOCK_{}", flag.to_uppercase().replace('-', "_"));
            assert!(
                help.contains(&twin) && script.contains(&format!("--{flag}")),
                "{command} --{flag}"
            );
        }
    }
    let complete = "COMP_WORDS=(foreshock report --out); COMP_CWORD=2; _foreshock foreshock --out report; echo $COMPREPLY";
    assert_eq!(
        outcome(Command::new("bash").args(["-c", &format!("{script}\n{complete}")])).1,
        "--output\n"
    );
    assert!(refusal(&mut foreshock(&["top"])).contains("needs a terminal"));
}
