//! Pushes warnings to Alertmanager, because Prometheus may be on the dying node.
//!
//! Each URL has a thread that sends the latest state of all alerts. Nothing queues,
//! and one request is in flight at a time, however long an outage lasts.

mod alerts;
mod options;
mod replica;

use std::{thread, time::Duration};

use alerts::Alerts;
use anyhow::Result;
pub use options::Options;
use replica::Replica;

use super::http::Latest;
use crate::remote::{self, Health, Remote};

const API_PATH: &str = "/api/v2/alerts";
const POLL: Duration = Duration::from_millis(250);

pub struct Push {
    remotes: Vec<Remote>,
    alerts: Alerts,
    pub health: Health,
}

impl Push {
    /// Checks the options.
    pub fn prepare(options: &Options, node: &str) -> Result<Self> {
        let alerts = Alerts::new(node, options.labels()?, options.annotations()?);
        let remotes = options.urls()?.into_iter().map(|url| Remote::start(url, options.files()));
        Ok(Self {
            remotes: remotes.collect::<Result<_>>()?,
            alerts,
            health: Health::new("alertmanager"),
        })
    }

    pub fn start(self, latest: &Latest) -> Result<()> {
        self.remotes.into_iter().enumerate().try_for_each(|(part, remote)| {
            let mut target = Target { remote, alerts: self.alerts.clone(), replicas: Vec::new() };
            let (latest, health) = (latest.clone(), self.health.clone());
            remote::spawn("alertmanager", move || {
                loop {
                    let problem = target.push(&latest).err();
                    let url = &target.remote.url;
                    health.report(
                        &part.to_string(),
                        problem.map(|error| format!("cannot push to {url}: {error:#}")),
                    );
                    thread::sleep(POLL);
                }
            })
        })
    }
}

/// One URL. Its name can stand for several replicas, as a headless Service's does.
struct Target {
    remote: Remote,
    alerts: Alerts,
    replicas: Vec<Replica>,
}

impl Target {
    /// Fails if no replica took its last request.
    fn push(&mut self, latest: &Latest) -> Result<()> {
        let addresses = self.remote.addresses();
        let snapshot = latest.borrow().clone();
        let is_news = self.alerts.update(&snapshot.warnings, snapshot.node.wall);
        drop(snapshot);

        let addresses = addresses?;
        self.replicas.retain(|replica| addresses.contains(&replica.address));
        for address in addresses {
            if !self.replicas.iter().any(|replica| replica.address == address) {
                self.replicas.push(Replica::new(address));
            }
        }
        // Those that answer go first, so that a dead one costs them no time.
        self.replicas.sort_by_key(|replica| replica.problem.is_some());
        for replica in &mut self.replicas {
            replica.push(&self.remote, &self.alerts, is_news);
        }
        let problems: Option<Vec<_>> =
            self.replicas.iter().map(|replica| replica.problem.as_deref()).collect();
        problems.map_or(Ok(()), |problems| Err(anyhow::anyhow!(problems.join(", "))))
    }
}
