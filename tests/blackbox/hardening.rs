//! Clients, readers and threads that misbehave.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use foreshock_lab::{ports::free_address, scrape};
use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::{
        ptrace,
        resource::{Resource, getrlimit, setrlimit},
    },
    unistd::Pid,
};

use crate::{
    agent::{Agent, eventually},
    host::Host,
};

fn heap_kib(agent: &Agent) -> u64 {
    agent.process().status_kib("RssAnon").unwrap()
}

fn connect(agent: &Agent, opening: &[u8]) -> TcpStream {
    let mut client = TcpStream::connect(agent.url.trim_start_matches("http://")).unwrap();
    // The agent may have hung up already.
    let _ = client.write_all(opening);
    client
}

#[test]
fn a_thousand_idle_or_slow_clients_hold_up_no_scrape_and_little_memory() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let host = Host::v2();
    (0..60).for_each(|number| drop(host.add_pod(&format!("web-{number}"), number, 10)));
    let agent = host.agent();
    agent.await_metric("source_up", &[("source", "cgroup_stats")], 1.0);
    let before = heap_kib(&agent);

    let unfinished = [b"GET /metrics HTTP/1.1\r\nA: ".as_slice(), &[b'a'; 15_000]].concat();
    let never_read = b"GET /metrics HTTP/1.1\r\n\r\n".repeat(3);
    let openings = [b"".as_slice(), b"GET /met", &unfinished, &never_read];
    let mut clients = Vec::new();
    for opening in openings.into_iter().cycle().take(1000) {
        clients.push(connect(&agent, opening));
        if clients.len() % 100 == 0 {
            assert!(agent.metrics().sum("memory_headroom_bytes", &[]).is_some());
        }
    }
    assert_eq!(agent.get("/healthz"), "ok\n");
    assert!((1..100).contains(&agent.process().descriptors()));
    assert!(heap_kib(&agent) < before + 6 * 1024);
}

#[test]
fn an_oversized_request_is_refused() {
    let host = Host::v2();
    let agent = host.agent();
    let head = [b"GET /metrics HTTP/1.1\r\nA: ".as_slice(), &[b'a'; 16_400]].concat();
    let mut answer = [0; 12];
    connect(&agent, &head).read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 431");

    let before = heap_kib(&agent);
    let mut client = connect(&agent, b"POST / HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n");
    assert!((0..4096).try_for_each(|_| client.write_all(&[0; 65_536])).is_err());
    assert!(heap_kib(&agent) < before + 2 * 1024);
    assert_eq!(agent.get("/healthz"), "ok\n");
}

#[test]
fn sampling_goes_on_while_nobody_reads_the_log() {
    let (_unread, mut log) = std::io::pipe().unwrap();
    let capacity = fcntl(&log, FcntlArg::F_GETPIPE_SZ).unwrap();
    log.write_all(&vec![b'\n'; capacity as usize]).unwrap();
    let address = free_address().unwrap().to_string();
    let host = Host::v2();
    let process = host.command().args(["--listen", &address]).stderr(log).spawn().unwrap();
    let agent = Agent::without_log(process, format!("http://{address}"));
    eventually(|| TcpStream::connect(&address).ok()).unwrap();

    // Each of these changes is a line for the log.
    for up in [0.0, 1.0, 0.0] {
        host.write("proc/loadavg", if up == 1.0 { "0.10 0.20 0.30 1/321 4000\n" } else { "" });
        agent.await_metric("source_up", &[("source", "tasks")], up);
    }
    assert!(agent.stop().0.success());
}

#[test]
fn a_sampler_that_has_stopped_shows_in_the_health_check_and_the_metrics() {
    let host = Host::v2();
    let agent = host.agent();
    agent.get("/healthz");
    let (sampler, _) =
        agent.process().threads("comm").find(|(_, name)| name == "sampler\n").unwrap();
    let url = &agent.url;
    let health = || scrape::get(&format!("{url}/healthz"), Duration::from_secs(60));

    // When a tracer ends, its tracee runs on.
    let (error, metrics) = std::thread::scope(|scope| {
        let tracer = scope.spawn(|| {
            ptrace::seize(Pid::from_raw(sampler), ptrace::Options::empty()).unwrap();
            ptrace::interrupt(Pid::from_raw(sampler)).unwrap();
            let error = eventually(|| health().err()).expect("/healthz fails");
            (error, scrape::Metrics::of(url).unwrap())
        });
        tracer.join().unwrap()
    });
    assert!(error.to_string().contains("503"), "{error}");
    assert!(metrics.sum("sample_age_seconds", &[]) >= Some(15.0));
    assert!(eventually(|| health().ok()).is_some());
}
