//! When one Alertmanager is due a request, and the request itself.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ureq::http::Method;

use super::{API_PATH, alerts::Alerts};
use crate::remote::{Backoff, Call, Remote};

/// Alertmanager forgets its alerts when it restarts.
const REFRESH: Duration = Duration::from_secs(30);

/// An empty list shows a wrong address or token before a warning depends on them.
const REHEARSAL: Duration = Duration::from_secs(300);

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub struct Replica {
    pub address: SocketAddr,
    pub problem: Option<String>,
    due: Instant,
    backoff: Backoff,
}

impl Replica {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, problem: None, due: Instant::now(), backoff: Backoff::default() }
    }

    pub fn push(&mut self, remote: &Remote, alerts: &Alerts, is_news: bool) {
        if is_news {
            self.backoff = Backoff::default();
        } else if Instant::now() < self.due {
            return;
        }
        self.problem = self.post(remote, alerts).err().map(|error| format!("{error:#}"));
        let pause = if self.problem.is_some() {
            remote.refresh();
            self.backoff.fail(if alerts.is_empty() { REFRESH } else { LONGEST_PAUSE })
        } else {
            self.backoff = Backoff::default();
            if alerts.is_empty() { REHEARSAL } else { REFRESH }
        };
        self.due = Instant::now() + pause;
    }

    fn post(&self, remote: &Remote, alerts: &Alerts) -> Result<()> {
        let call = Call {
            method: Method::POST,
            path: API_PATH,
            body: Some(("application/json", &alerts.to_json())),
            timeout: TIMEOUT,
        };
        // The answer's body is not shown, since a proxy may echo the request in it.
        let status = remote.send(&[self.address], call)?.status();
        ensure!(status.is_success(), "it answers {status}");
        Ok(())
    }
}
