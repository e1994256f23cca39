//! Lists once, then watches. Objects are parsed as they arrive and handed on one by one,
//! so a list of any length takes no more memory than its store keeps.

use std::{
    fmt,
    io::BufReader,
    marker::PhantomData,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, SeqAccess, Visitor},
};

use super::api::{self, Api, Refusal};
use crate::runtime::remote::{Backoff, Health};

/// A guess: twice the API server's own default for a request.
const LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// How long the server is asked to keep a watch open. It is the range that client-go uses.
const WATCH_SECONDS: std::ops::Range<u64> = 300..600;

/// How much longer than that the client waits for the server to end it. A guess.
const WATCH_GRACE: Duration = Duration::from_secs(15);

/// A watch that ends sooner counts as a failure, or a faulty proxy would cause a tight loop.
/// A guess.
const SHORTEST_WATCH: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Listed,
    Added,
    Modified,
    Deleted,
}

pub trait Versioned {
    fn version(&self) -> &str;
}

pub trait Store: Default + Send + 'static {
    type Object: DeserializeOwned + Versioned;
    fn apply(&mut self, change: Change, object: Self::Object);
}

#[derive(Default)]
pub struct Watched<S> {
    /// `None` until the first list.
    pub store: Option<S>,
    pub failing_since: Option<Instant>,
}

pub struct Watch<S> {
    pub api: Api,
    /// `nodes` or `pods`.
    pub resource: &'static str,
    /// The field that must equal the node's name.
    pub field: &'static str,
    pub watched: Arc<Mutex<Watched<S>>>,
    pub health: Health,
}

impl<S: Store> Watch<S> {
    pub fn run(self) {
        thread::sleep(api::first_pause());
        let (mut version, mut backoff) = (None, Backoff::default());
        loop {
            let began = Instant::now();
            let outcome = self.follow(&mut version);
            if version.is_some() && began.elapsed() >= SHORTEST_WATCH && self.is_up() {
                backoff = Backoff::default();
            }
            if let Err(error) = outcome {
                if Refusal::code_of(&error) == Some(Refusal::GONE) {
                    version = None;
                } else {
                    self.report(Some(error.context(format!("cannot watch {}", self.resource))));
                }
            }
            thread::sleep(backoff.fail(api::LONGEST_PAUSE));
        }
    }

    /// `version` is where to go on from, or `None` if a list is needed.
    fn follow(&self, version: &mut Option<String>) -> Result<()> {
        let path =
            format!("/api/v1/{}?fieldSelector={}%3D{}", self.resource, self.field, self.api.node);
        let from = match version {
            Some(version) => version,
            None => version.insert(self.list(&path)?),
        };
        let seconds = fastrand::u64(WATCH_SECONDS);
        let path = format!(
            "{path}&watch=1&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}"
        );
        let (began, body) =
            (Instant::now(), self.api.get(&path, Duration::from_secs(seconds) + WATCH_GRACE)?);
        self.report(None);
        for event in serde_json::Deserializer::from_reader(BufReader::new(body)).into_iter() {
            // A load balancer can cut an idle watch. The next one shows whether more is wrong.
            if event.as_ref().is_err_and(|error| error.is_io() || error.is_eof()) {
                break;
            }
            let (change, object): (_, S::Object) = match event? {
                Event::Added(object) => (Change::Added, object),
                Event::Modified(object) => (Change::Modified, object),
                Event::Deleted(object) => (Change::Deleted, object),
                Event::Bookmark { metadata } => {
                    *from = metadata.resource_version;
                    continue;
                }
                Event::Error(refusal) => {
                    // Also after etcd was restored, when the version lies in the future.
                    *version = None;
                    bail!(refusal)
                }
            };
            object.version().clone_into(from);
            self.lock().store.get_or_insert_default().apply(change, object);
        }
        ensure!(began.elapsed() >= SHORTEST_WATCH, "the watch was cut at once");
        Ok(())
    }

    fn list(&self, path: &str) -> Result<String> {
        // Version 0 is served from the API server's cache, and spares etcd a scan of all pods.
        let body = self.api.get(&format!("{path}&resourceVersion=0"), LIST_TIMEOUT)?;
        let list: List<S> = serde_json::from_reader(BufReader::new(body))?;
        let _old = self.lock().store.replace(list.items);
        Ok(list.metadata.resource_version)
    }

    fn is_up(&self) -> bool {
        self.lock().failing_since.is_none()
    }

    fn report(&self, problem: Option<anyhow::Error>) {
        let mut watched = self.lock();
        watched.failing_since =
            problem.as_ref().and(watched.failing_since.or(Some(Instant::now())));
        self.health.report(self.resource, problem);
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Watched<S>> {
        self.watched.lock().expect("no holder panics")
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Event<T> {
    Added(T),
    Modified(T),
    Deleted(T),
    Bookmark { metadata: Position },
    Error(Refusal),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
}

#[derive(Deserialize)]
#[serde(bound = "S: Store")]
struct List<S> {
    metadata: Position,
    #[serde(deserialize_with = "fill")]
    items: S,
}

fn fill<'de, D: Deserializer<'de>, S: Store>(deserializer: D) -> Result<S, D::Error> {
    struct Filler<S>(PhantomData<S>);

    impl<'de, S: Store> Visitor<'de> for Filler<S> {
        type Value = S;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut objects: A) -> Result<S, A::Error> {
            let mut store = S::default();
            while let Some(object) = objects.next_element()? {
                store.apply(Change::Listed, object);
            }
            Ok(store)
        }
    }
    deserializer.deserialize_seq(Filler(PhantomData))
}
