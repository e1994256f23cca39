//! Events on the node and on the culprit's pod, for each change of a warning.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    time::Instant,
};

use anyhow::Context;
use serde_json::{Value, json};

use super::{
    fields::{message, reason},
    pace::Pace,
};
use crate::{
    runtime::remote::Health,
    sample::units::WallTime,
    snapshot::Warning,
    sources::kubernetes::{Api, Refusal},
};

/// What waits for the API server. Past this many, the oldest goes.
const MOST_WAITING: usize = 32;

/// An Event can be refused for good, as in a namespace that is being deleted.
const MOST_REFUSALS: u32 = 10;

struct Event {
    namespace: String,
    object: Value,
    refusals: u32,
}

pub struct Events {
    node: String,
    reported: Vec<Warning>,
    waiting: VecDeque<Event>,
    pace: Pace,
}

impl Events {
    pub fn new(node: &str) -> Self {
        Self {
            node: node.to_owned(),
            reported: Vec::new(),
            waiting: VecDeque::new(),
            pace: Pace::new(Instant::now()),
        }
    }

    pub fn update(&mut self, warnings: &[Warning], now: WallTime) {
        let raised = warnings.iter().filter(|warning| warning.is_alarm());
        let raised: Vec<_> = raised.cloned().collect();
        let reported = std::mem::replace(&mut self.reported, raised.clone());
        for warning in &raised {
            let before = reported.iter().find(|reported| reported.identity() == warning.identity());
            // The pod can become known later than the warning.
            let skipped = before.map_or(0, |before| self.subjects(before).count());
            let (reason, text) = (reason(warning), message(warning));
            for subject in self.subjects(warning).skip(skipped) {
                self.add(subject, warning, ["Warning", &reason, &text], warning.since);
            }
        }
        for warning in &reported {
            let goes_on = raised.iter().any(|other| other.is_same_incident(warning));
            let culprit = warning.culprit.as_ref().map(|culprit| format!(" about {culprit}"));
            let text =
                format!("The {} warning{} has cleared.", warning.kind, culprit.unwrap_or_default());
            for subject in self.subjects(warning).filter(|_| !goes_on) {
                self.add(subject, warning, ["Normal", "WarningCleared", &text], now);
            }
        }
    }

    pub fn write(&mut self, api: &Api, health: &Health) {
        while let Some(mut event) = self.waiting.pop_front() {
            let create = || {
                let path = format!("/api/v1/namespaces/{}/events", event.namespace);
                match api.create(&path, &event.object) {
                    Err(error) if Refusal::code_of(&error) == Some(Refusal::EXISTS) => Ok(()),
                    outcome => outcome.context("cannot write an Event"),
                }
            };
            let Some(outcome) = self.pace.attempt(Instant::now(), create) else {
                return self.waiting.push_front(event);
            };
            let mut error = outcome.err();
            match error.as_ref().map(Refusal::code_of) {
                None => {}
                Some(Some(400 | 403 | 404 | 422)) if event.refusals == MOST_REFUSALS => {
                    let problem = error.take().map(|error| format!("{error:#}"));
                    tracing::warn!(problem, "an Event is dropped");
                }
                // It must not hold up the rest.
                Some(Some(400 | 403 | 404 | 422)) => {
                    event.refusals += 1;
                    self.waiting.push_back(event);
                }
                Some(_) => self.waiting.push_front(event),
            }
            health.report("events", error);
        }
    }

    /// The node, then the pod.
    fn subjects(&self, warning: &Warning) -> impl Iterator<Item = Value> + use<> {
        // Like the kubelet's: `kubectl describe node` looks for the name as the UID.
        let node = json!({"apiVersion": "v1", "kind": "Node", "name": self.node, "uid": self.node});
        let culprit = warning.culprit.as_ref().zip(warning.culprit_spec.as_ref());
        let pod = culprit.map(|(culprit, spec)| {
            json!({"apiVersion": "v1", "kind": "Pod", "namespace": culprit.namespace, "name": culprit.pod, "uid": spec.pod_uid})
        });
        [node].into_iter().chain(pod)
    }

    fn add(
        &mut self,
        subject: Value,
        warning: &Warning,
        [kind, reason, message]: [&str; 3],
        at: WallTime,
    ) {
        // The same Event gets the same name, so neither a retry nor a restart repeats it.
        let mut name = DefaultHasher::new();
        let identity = (self::reason(warning), warning.severity, warning.culprit_label());
        format!("{subject} ({}, {:?}, {:?}) {reason} {at}", identity.0, identity.1, identity.2)
            .hash(&mut name);
        let namespace = subject["namespace"].as_str().unwrap_or("default").to_owned();
        let object = json!({
            "metadata": {"name": format!("foreshock.{:016x}", name.finish())},
            "involvedObject": subject,
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": "foreshock", "host": self.node},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        if self.waiting.len() == MOST_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back(Event { namespace, object, refusals: 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{detectors::Severity, kinds::Kind};

    #[test]
    fn each_change_is_told_once() {
        let mut events = Events::new("n1");
        let mut step = |severity, knows_pod: bool| {
            let mut warning = Warning::example(Kind::MemoryThrash, severity, "/a");
            warning.culprit_spec = knows_pod.then(Box::default);
            events.update(&[warning], WallTime(0));
            let reported = events.waiting.drain(..).map(|Event { object, .. }| {
                format!("{} {}", object["involvedObject"]["kind"], object["reason"])
                    .replace('"', "")
            });
            reported.collect::<Vec<_>>().join(", ")
        };
        assert_eq!(step(Severity::Info, false), "");
        assert_eq!(step(Severity::Warning, false), "Node MemoryThrash");
        assert_eq!(step(Severity::Warning, true), "Pod MemoryThrash");
        assert_eq!(step(Severity::Warning, true), "");
        assert_eq!(step(Severity::Critical, true), "Node MemoryThrash, Pod MemoryThrash");
        assert_eq!(step(Severity::Info, true), "Node WarningCleared, Pod WarningCleared");
    }
}
