//! How threads that talk to a server tell the sampler whether it works.

use std::collections::BTreeMap;

use tokio::sync::watch;

use crate::sample::{Problem, Source, SourceState};

/// One source, which is up while all of its parts work.
#[derive(Clone)]
pub struct Health {
    name: Source,
    problems: watch::Sender<BTreeMap<String, Option<String>>>,
}

impl Health {
    pub fn new(name: Source) -> Self {
        Self { name, problems: watch::Sender::default() }
    }

    pub fn report(&self, part: &str, error: Option<anyhow::Error>) {
        let problem = error.map(|error| format!("{error:#}"));
        self.problems.send_modify(|problems| drop(problems.insert(part.to_owned(), problem)));
    }

    /// `None` until a part has been tried.
    pub fn state(&self) -> Option<SourceState> {
        let parts = self.problems.borrow();
        let mut problems: Vec<_> = parts.values().flatten().cloned().collect();
        problems.dedup();
        let problem = (!problems.is_empty()).then(|| Problem::new(problems.join("; ")));
        (!parts.is_empty()).then_some(SourceState { name: self.name, problem })
    }
}
