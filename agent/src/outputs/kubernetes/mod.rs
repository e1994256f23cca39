//! Writes the node condition and Events, when a warning changes and at no other time.

mod condition;
mod events;

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use events::Events;

use super::http::Latest;
use crate::{
    detectors::Kind,
    incidents::{Identity, Warning},
    remote::{self, Backoff, Health},
    sources::kubernetes::{self, Api, Refusal},
};

const POLL: Duration = Duration::from_millis(250);

/// The rate limit: this many writes at once, and then one in each interval.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(10);

/// How long stopping waits for the condition to be cleared.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Reporter {
    /// Takes the channel on which the thread says that it is done.
    stop: Sender<Sender<()>>,
}

impl Reporter {
    pub fn start(api: Api, has_condition: bool, latest: Latest, health: Health) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let writer = Writer {
            events: Events::new(&api.node),
            api,
            has_condition,
            written: None,
            allowance: Allowance(Instant::now()),
        };
        remote::spawn("reporter", move || writer.run(&latest, &health, &stopped))?;
        Ok(Self { stop })
    }

    /// Clears the condition, since nobody would once the agent is gone.
    pub fn finish(self) {
        let (done, wait) = mpsc::channel();
        let _ = self.stop.send(done);
        let _ = wait.recv_timeout(PATIENCE);
    }
}

struct Writer {
    api: Api,
    has_condition: bool,
    /// The cause that the condition names, if any. `None` while that is not known: at the
    /// start, and after a write that may or may not have arrived.
    written: Option<Option<Identity>>,
    events: Events,
    allowance: Allowance,
}

impl Writer {
    fn run(mut self, latest: &Latest, health: &Health, stopped: &Receiver<Sender<()>>) {
        let (mut due, mut backoff) =
            (Instant::now() + kubernetes::first_pause(), Backoff::default());
        let _done = loop {
            match stopped.recv_timeout(POLL) {
                Err(RecvTimeoutError::Timeout) => {}
                done => break done,
            }
            let snapshot = latest.borrow().clone();
            self.events.update(&snapshot.warnings, snapshot.node.wall);
            if Instant::now() < due {
                continue;
            }
            // Neither waits for the other: a token may be good for only one of them.
            let condition = self.write_condition(condition::cause(&snapshot.warnings));
            let problem = condition.and(self.write_events()).err();
            match problem {
                Some(_) => due = Instant::now() + backoff.fail(kubernetes::LONGEST_PAUSE),
                None => backoff = Backoff::default(),
            }
            health.report("writes", problem.map(|error| format!("{error:#}")));
        };
        self.allowance = Allowance(Instant::now());
        if let Err(error) = self.write_condition(None) {
            tracing::warn!(problem = format!("{error:#}"), "the node condition may be left set");
        }
    }

    fn write_condition(&mut self, cause: Option<&Warning>) -> Result<()> {
        let wanted = Some(cause.map(Warning::identity));
        if self.has_condition && self.written != wanted && self.allowance.take(Instant::now()) {
            self.written = None;
            self.allowance.refund_if_failed(condition::write(&self.api, cause))?;
            self.written = wanted;
        }
        Ok(())
    }

    fn write_events(&mut self) -> Result<()> {
        while let Some(event) = self.events.waiting.front()
            && self.allowance.take(Instant::now())
        {
            let path = format!("/api/v1/namespaces/{}/events", event.namespace);
            let outcome = self.api.create(&path, &event.object);
            match outcome.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>()) {
                Some(Refusal { code: 409, .. }) => {}
                // Such as in a namespace that is being deleted. It must not hold up the rest.
                Some(refusal @ Refusal { code: 400 | 403 | 404 | 422, .. }) => {
                    tracing::warn!(problem = refusal.to_string(), "an Event was refused");
                }
                _ => self.allowance.refund_if_failed(outcome).context("cannot write an Event")?,
            }
            self.events.waiting.pop_front();
        }
        Ok(())
    }
}

/// A token bucket, kept as the time at which it is full again.
struct Allowance(Instant);

impl Allowance {
    fn take(&mut self, now: Instant) -> bool {
        let full_at = self.0.max(now) + INTERVAL;
        let is_allowed = full_at <= now + INTERVAL * BURST;
        if is_allowed {
            self.0 = full_at;
        }
        is_allowed
    }

    /// The backoff paces failures, and an outage must not use up what comes after it.
    fn refund_if_failed(&mut self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|_| self.0 -= INTERVAL)
    }
}

/// `memory_thrash` as `MemoryThrash`.
fn reason(kind: Kind) -> String {
    kind.name().split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn message(Warning { finding, culprit_spec, .. }: &Warning) -> String {
    let spec = culprit_spec.as_ref().map(|spec| format!(" {spec}")).unwrap_or_default();
    format!("{}: {}{spec} {}", finding.severity, finding.summary, finding.advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_one_write_an_interval() {
        let start = Instant::now();
        let mut allowance = Allowance(start);
        let mut writes = |after| (0..100).filter(|_| allowance.take(start + after)).count();
        assert_eq!(
            [0, 5, 10, 40, 3600].map(Duration::from_secs).map(&mut writes),
            [10, 0, 1, 3, 10]
        );
    }
}
