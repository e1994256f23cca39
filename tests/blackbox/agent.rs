//! A running agent.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

pub use foreshock_lab::wait::eventually;
use foreshock_lab::{
    process::{Process, Running},
    scrape::{self, Metrics},
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

/// Only a test that is going to fail waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Agent {
    running: Running,
    pub url: String,
    log: Receiver<Value>,
}

impl Agent {
    /// `command` is `foreshock run` and its flags.
    pub fn start(command: &mut Command) -> Self {
        command.env("FORESHOCK_LISTEN", "127.0.0.1:0").env("FORESHOCK_LOG_FORMAT", "json");
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let (sender, log) = mpsc::channel::<Value>();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).expect(&line));
            }
        });
        let mut agent = Self { running: Running(process), url: String::new(), log };
        let first = agent.log.recv_timeout(TIMEOUT).expect("the agent starts");
        agent.url = format!("http://{}", first["address"].as_str().unwrap());
        agent
    }

    #[allow(dead_code, reason = "not every test binary that shares this file needs it")]
    pub fn without_log(process: Child, url: String) -> Self {
        Self { running: Running(process), url, log: mpsc::channel().1 }
    }

    pub fn process(&self) -> Process {
        self.running.process()
    }

    pub fn get(&self, path: &str) -> String {
        scrape::get(&format!("{}{path}", self.url), TIMEOUT).unwrap()
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics"))
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status")).unwrap()
    }

    /// Scrapes until the sum of the matching series is `value`.
    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Metrics {
        let found = eventually(|| {
            Some(self.metrics()).filter(|metrics| metrics.sum(name, labels) == Some(value))
        });
        found.unwrap_or_else(|| panic!("{name}{labels:?} never was {value}:\n{}", self.metrics().0))
    }

    /// Sends SIGTERM, and returns how it exited and the rest of its log.
    pub fn stop(mut self) -> (ExitStatus, Vec<Value>) {
        kill(Pid::from_raw(self.process().0 as i32), Signal::SIGTERM).unwrap();
        (self.running.0.wait().unwrap(), self.log.iter().collect())
    }
}
