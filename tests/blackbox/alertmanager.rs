//! `--alertmanager`, against real ones.

use std::{
    fs,
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    time::Duration,
};

use foreshock_cluster::programs;
use foreshock_lab::{ports::free_address, process::Running, scrape, tools};
use serde_json::{Value, json};

use crate::{
    FORESHOCK,
    agent::{Agent, eventually},
    command::{foreshock, refusal, stdout},
    host::Host,
    relay::{Mode, Relay},
    workloads::burst,
};

const SOURCE: &[(&str, &str)] = &[("source", "alertmanager")];

struct Alertmanager {
    _process: Running,
    address: SocketAddr,
}

impl Alertmanager {
    fn start(host: &Host, address: SocketAddr, flags: &[&str]) -> Self {
        host.write("alertmanager.yml", "{route: {receiver: none}, receivers: [{name: none}]}");
        let mut command = programs::alertmanager().unwrap();
        command
            .current_dir(host.path(""))
            .arg("--config.file=alertmanager.yml")
            .arg(format!("--storage.path=data-{address}"))
            .arg(format!("--web.listen-address={address}"))
            .args(flags);
        let _process = Running::logged("pushed-alertmanager", command).unwrap();
        eventually(|| TcpStream::connect(address).ok()).expect("Alertmanager starts");
        Self { _process, address }
    }

    fn critical(&self) -> Option<Value> {
        let url = format!("http://{}/api/v2/alerts?filter=severity=critical", self.address);
        let text = scrape::get(&url, Duration::from_secs(30)).unwrap();
        serde_json::from_str::<Vec<Value>>(&text).unwrap().pop()
    }
}

/// Waits until `/status` gives a problem of this source that holds all of `words`.
#[track_caller]
pub fn await_problem(agent: &Agent, source: &str, words: &[&str]) {
    let problem = || {
        let status = agent.status();
        let found = status["sources"].as_array()?.iter().find(|state| state["name"] == source);
        Some(found?["problem"].as_str()?.to_owned())
    };
    let found =
        eventually(|| problem().filter(|text| words.iter().all(|word| text.contains(word))));
    assert!(found.is_some(), "{source} never had {words:?}, but {:?}", problem());
}

pub fn threads(agent: &Agent) -> Vec<i32> {
    agent.process().threads("comm").map(|(id, _)| id).collect()
}

#[test]
#[ignore = "fetches Alertmanager; run `cargo xtask test`"]
fn a_replica_that_is_down_slow_or_failing_delays_nothing_and_catches_up() {
    let host = Host::v2();
    let leaker = host.add_pod("leaker", 1, 1);
    host.write("token", "\u{feff}s3cret-1\r\n");
    let start = |address| Alertmanager::start(&host, address, &[]);
    let [healthy, slow, failing] = [(); 3].map(|()| start(free_address().unwrap()));
    let relays =
        [Relay::start(slow.address, Mode::Slow), Relay::start(failing.address, Mode::Failing)];
    let down = free_address().unwrap();
    let (last, by_name) = (relays[1].address, healthy.address.port());
    let urls =
        format!("{down}, {},http://me:s3cret@{last}/, localhost:{by_name}", relays[0].address);
    let agent = Agent::start(
        host.command()
            .env("FORESHOCK_ALERTMANAGER", urls)
            .args(["--node-name", "n1", "--alert-label", "team=a,\"b\""])
            .arg("--alertmanager-token-file")
            .arg(host.path("token"))
            .args(["--alert-annotation", "reach=ask, then knock"]),
    );
    await_problem(&agent, "alertmanager", &["refused", "503"]);
    let threads_at_start = threads(&agent);

    burst(&host, &agent, leaker.as_ref());
    let alert = eventually(|| healthy.critical()).expect("the healthy replica has the alert");
    let labels = json!({"alertname": "ForeshockWarning", "kind": "memory_exhaustion", "severity": "critical",
        "culprit": "shop/leaker/app", "node": "n1", "team": "a,\"b\""});
    assert_eq!(alert["labels"], labels);
    assert_eq!(alert["annotations"]["reach"], "ask, then knock");
    let time = |field: &str| humantime::parse_rfc3339(alert[field].as_str().unwrap()).unwrap();
    let minutes_left = time("endsAt").duration_since(time("updatedAt")).unwrap().as_secs() / 60;
    assert!((28..=30).contains(&minutes_left), "{alert}");
    assert_eq!((slow.critical(), failing.critical()), (None, None));

    host.write("token", "s3cret-2");
    await_problem(&agent, "alertmanager", &["refused", "timeout", "503"]);
    let has_token = |request: &String| request.contains("authorization: Bearer s3cret-2\r\n");
    eventually(|| relays[1].requests().into_iter().find(has_token)).expect("the new token is read");
    assert_eq!(threads(&agent), threads_at_start);
    let status = agent.get("/status");

    relays.iter().for_each(|relay| relay.set(Mode::Up));
    for replica in [&start(down), &slow, &failing] {
        assert_eq!(eventually(|| replica.critical()).expect("it catches up")["labels"], labels);
    }
    agent.await_metric("source_up", SOURCE, 1.0);
    let log = agent.stop().1;
    assert!(healthy.critical().is_some(), "the alert outlives the agent");
    assert!(!format!("{status}{log:?}").contains("s3cret"));
}

#[test]
#[ignore = "fetches Alertmanager; run `cargo xtask test`"]
fn each_address_of_a_name_gets_the_alert_even_once_the_name_is_gone() {
    let host = Host::v2();
    host.set_heap("hog", 1);
    let port = free_address().unwrap().port();
    let hung = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let replicas =
        [3, 4].map(|last| Alertmanager::start(&host, ([127, 0, 0, last], port).into(), &[]));
    host.write("etc/hosts", "127.0.0.2 replicas\n127.0.0.3 replicas\n127.0.0.4 replicas\n");
    host.write("etc/host.conf", "multi on\n");
    host.write("etc/nsswitch.conf", "hosts: files\n");
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount --bind "$0" /etc && exec "$@""#,
    ]);
    command.arg(host.path("etc")).arg(FORESHOCK).args(host.command().get_args());
    let agent = Agent::start(command.arg(format!("--alertmanager=replicas:{port}")));
    agent.await_metric("source_up", SOURCE, 1.0);

    host.write("etc/hosts", "");
    // Each failure is followed by a lookup.
    hung.set_nonblocking(true).unwrap();
    let _held = [false, false, true].map(|is_held| {
        let connection = eventually(|| hung.accept().ok()).expect("it is tried again");
        is_held.then_some(connection)
    });
    burst(&host, &agent, "hog".as_ref());
    for replica in &replicas {
        eventually(|| replica.critical()).expect("it has the alert");
    }
}

#[test]
#[ignore = "fetches Alertmanager, and waits minutes for a warning to clear"]
fn the_alert_resolves_when_the_warning_clears() {
    let host = Host::v2();
    host.set_heap("hog", 1);
    let server = Alertmanager::start(&host, free_address().unwrap(), &[]);
    let agent = Agent::start(host.command().args(["--alertmanager", &server.address.to_string()]));
    agent.await_metric("source_up", SOURCE, 1.0);
    burst(&host, &agent, "hog".as_ref());
    eventually(|| server.critical()).expect("it fires");
    host.set_heap("hog", 1);
    host.set_used(1000);
    let is_resolved = || eventually(|| server.critical().is_none().then_some(())).is_some();
    assert!((0..8).any(|_| is_resolved()));
    assert_eq!(agent.metrics().sum("warning", &[("severity", "critical")]), None);
}

#[test]
#[ignore = "fetches Alertmanager; run `cargo xtask test`"]
fn only_the_given_ca_is_trusted_and_it_can_be_replaced() {
    let host = Host::v2();
    tools::install(&["openssl"]).unwrap();
    let certify = |name: &str, rest: &str| {
        let flags = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} -keyout {name}.key -out {name}.pem {rest}"
        );
        let mut openssl = Command::new("openssl");
        openssl.current_dir(host.path("")).args(flags.split_whitespace());
        stdout(&mut openssl);
        fs::read_to_string(host.path(format!("{name}.pem"))).unwrap()
    };
    let (ca, stranger) = (certify("ca", ""), certify("stranger", ""));
    certify(
        "server",
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost",
    );
    host.write("web.yml", "tls_server_config: {cert_file: server.pem, key_file: server.key}");
    let server =
        Alertmanager::start(&host, free_address().unwrap(), &["--web.config.file=web.yml"]);

    host.write("trusted.pem", &stranger);
    let url = format!("https://localhost:{}", server.address.port());
    let mut command = host.command();
    command.args(["--alertmanager", &url, "--alertmanager-ca-file"]).arg(host.path("trusted.pem"));
    let agent = Agent::start(&mut command);
    await_problem(&agent, "alertmanager", &["UnknownIssuer"]);
    host.write("trusted.pem", format!("\u{feff}{stranger}{ca}").replace('\n', "\r\n  "));
    agent.await_metric("source_up", SOURCE, 1.0);
}

#[test]
fn a_mistake_is_one_clear_line_and_shows_no_secret() {
    let host = Host::v2();
    host.write("words", "s3cret and more");
    let words = host.path("words").display().to_string();
    for (flags, cause) in [
        (["--alertmanager", "ftp://me:s3cret@127.0.0.1"], "number 2"),
        (["--alertmanager-token-file", &words], "the token alone"),
        (["--alertmanager-ca-file", &words], "no certificate"),
        (["--alertmanager-ca-file", "missing.pem"], "missing.pem"),
        (["--alert-label", "prod"], "KEY=VALUE"),
    ] {
        let mut command = host.command();
        command.args([
            "--listen",
            "127.0.0.1:0",
            "--alertmanager",
            &free_address().unwrap().to_string(),
        ]);
        let line = refusal(command.args(flags));
        assert!(line.contains(cause) && !line.contains("s3cret"), "{line}");
    }
    let mut command = foreshock(&["run", "--help"]);
    command.env("FORESHOCK_ALERTMANAGER", "http://me:s3cret@127.0.0.1");
    let help = stdout(&mut command);
    assert!(help.contains("FORESHOCK_ALERTMANAGER") && !help.contains("s3cret"));
}
