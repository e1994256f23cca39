//! Pushes warnings to Alertmanager, because Prometheus may be on the dying node.
//!
//! Each request holds the latest state of all alerts. Nothing queues, and a replica has
//! one request in flight at a time, however long an outage lasts.

mod alerts;
mod options;
mod replicas;

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use alerts::Alerts;
use anyhow::{Result, ensure};
pub use options::Options;
use replicas::Replicas;
use ureq::http::Method;

use super::http::Latest;
use crate::runtime::{
    remote::{Call, Health, Remote},
    threads,
};

const API_PATH: &str = "/api/v2/alerts";
const POLL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(10);

/// A name can stand for several replicas, as a headless Service's does. With this many
/// threads, two that hang do not delay the others.
const THREADS_FOR_A_NAME: usize = 3;

pub struct Push {
    targets: Vec<Arc<Target>>,
    pub health: Health,
}

/// One URL.
struct Target {
    remote: Remote,
    state: Mutex<(Alerts, Replicas)>,
}

impl Push {
    /// Checks the options.
    pub fn prepare(options: &Options, node: &str) -> Result<Self> {
        let alerts = Alerts::new(node, options.labels()?, options.annotations()?);
        let targets = options.urls()?.into_iter().map(|url| {
            let state = Mutex::new((alerts.clone(), Replicas::default()));
            Ok(Arc::new(Target { remote: Remote::start(url, options.files())?, state }))
        });
        Ok(Self {
            targets: targets.collect::<Result<_>>()?,
            health: Health::new(crate::sample::Source::Alertmanager),
        })
    }

    pub fn start(self, latest: &Latest) -> Result<()> {
        for (number, target) in self.targets.iter().enumerate() {
            let count = if target.remote.url.has_name() { THREADS_FOR_A_NAME } else { 1 };
            for _ in 0..count {
                let (target, latest, health) =
                    (target.clone(), latest.clone(), self.health.clone());
                threads::spawn("alertmanager", move || {
                    loop {
                        if let Some(outcome) = target.push(&latest) {
                            let what = format!("cannot push to {}", target.remote.url);
                            health.report(
                                &number.to_string(),
                                outcome.err().map(|error| error.context(what)),
                            );
                        }
                        thread::sleep(POLL);
                    }
                })?;
            }
        }
        Ok(())
    }
}

impl Target {
    /// Sends to one replica, if one is due. Returns how the URL fares, if there is news of it.
    fn push(&self, latest: &Latest) -> Option<Result<()>> {
        let lock = || self.state.lock().expect("no holder panics");
        let addresses = match self.remote.addresses() {
            Ok(addresses) => addresses,
            Err(error) => return Some(Err(error)),
        };
        let (address, batch) = {
            let (alerts, replicas) = &mut *lock();
            let snapshot = latest.borrow().clone();
            alerts.update(&snapshot.warnings, snapshot.previous_boot(), snapshot.node.wall);
            let (address, taken) =
                replicas.take_due(&addresses, alerts.revision, Instant::now())?;
            (address, alerts.batch(taken))
        };
        let outcome = self.post(address, &batch.json).inspect_err(|_| self.remote.refresh());
        lock().1.settle(address, &batch, outcome, Instant::now())
    }

    fn post(&self, address: SocketAddr, body: &[u8]) -> Result<()> {
        let body = Some(("application/json", body));
        let call = Call { method: Method::POST, path: API_PATH, body, timeout: TIMEOUT };
        // The answer's body is not shown, since a proxy may echo the request in it.
        let status = self.remote.send(&[address], call)?.status();
        ensure!(status.is_success(), "it answers {status}");
        Ok(())
    }
}
