//! Writes the node condition and Events, when a warning changes and at no other time.

mod condition;
mod events;
mod fields;
mod pace;

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    time::Duration,
};

use anyhow::Result;
use condition::Condition;
use events::Events;

use super::http::Latest;
use crate::{
    runtime::{remote::Health, threads},
    sources::kubernetes::Api,
};

const POLL: Duration = Duration::from_millis(250);

/// How long stopping waits for the condition to be cleared.
const CLEARING_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Reporter {
    /// Takes a channel that the thread closes when it is done.
    stop: Sender<Sender<()>>,
}

impl Reporter {
    pub fn start(api: Api, has_condition: bool, latest: Latest, health: Health) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let (mut condition, mut events) =
            (has_condition.then(Condition::new), Events::new(&api.node));
        threads::spawn("reporter", move || {
            let _done = loop {
                match stopped.recv_timeout(POLL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    done => break done,
                }
                let snapshot = latest.borrow().clone();
                if let Some(condition) = &mut condition {
                    let cause = snapshot.node_condition.map(|index| &snapshot.warnings[index]);
                    condition.update(&api, cause, &health);
                }
                events.update(&snapshot.warnings, snapshot.node.wall);
                events.write(&api, &health);
            };
            condition.inspect(|condition| condition.clear(&api));
        })?;
        Ok(Self { stop })
    }

    /// Clears the condition, since nobody would once the agent is gone.
    pub fn finish(self) {
        let (done, wait) = mpsc::channel();
        let _ = self.stop.send(done);
        let _ = wait.recv_timeout(CLEARING_TIMEOUT);
    }
}
