//! An HTTP client for a server that the user has named.
//!
//! A request waits neither for DNS nor for a disk, which fail with the node. A thread
//! of its own keeps the addresses and the credentials fresh, and keeps the last good ones
//! when that fails.

mod backoff;
mod credentials;
mod health;
mod url;

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock, mpsc},
    time::Duration,
};

use anyhow::{Result, anyhow};
pub use backoff::Backoff;
pub use credentials::CredentialFiles;
use credentials::Credentials;
pub use health::Health;
use tokio::sync::watch;
use ureq::{
    Agent, Body,
    config::Config,
    http::{HeaderMap, Method, Request, Response, Uri, header},
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};
pub use url::Url;

use crate::runtime::threads;

/// For each direction, and the longest head of an answer. A guess.
const BUFFER_BYTES: usize = 16 * 1024;

/// How long to wait for a connection, and then for the head of the answer. Both are guesses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);

/// A peer can vanish without closing. A Kubernetes watch gets a bookmark about every minute,
/// so this allows for two missed ones.
const LONGEST_SILENCE: Duration = Duration::from_secs(180);

/// How often the name is resolved and the files are read, unless a request fails, and how often
/// while the name does not resolve. Both are guesses.
const REFRESH: Duration = Duration::from_secs(60);
const REFRESH_WITHOUT_DNS: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    /// They go with every request.
    pub headers: HeaderMap,
    /// How long the server may take before it begins to answer.
    pub head_timeout: Duration,
    route: watch::Receiver<Route>,
    first_lookup: Arc<OnceLock<()>>,
    refresh_now: mpsc::SyncSender<()>,
}

#[derive(Clone)]
struct Route {
    addresses: Result<Vec<SocketAddr>, String>,
    credentials: Credentials,
}

pub struct Call<'a> {
    pub method: Method,
    /// Below the URL's own path.
    pub path: &'a str,
    /// With its content type.
    pub body: Option<(&'a str, &'a [u8])>,
    /// For the whole exchange, the answer's body included.
    pub timeout: Duration,
}

impl Remote {
    /// Fails if a file is unusable. A name that does not resolve may do so later.
    pub fn start(url: Url, files: CredentialFiles) -> Result<Self> {
        let credentials = files.load(&url)?;
        let (publish, route) = watch::channel(Route { addresses: Ok(Vec::new()), credentials });
        let (refresh_now, asked) = mpsc::sync_channel(1);
        let remote = Self {
            url: url.clone(),
            headers: HeaderMap::new(),
            head_timeout: HEAD_TIMEOUT,
            route,
            first_lookup: Arc::default(),
            refresh_now,
        };
        let first_lookup = remote.first_lookup.clone();
        threads::spawn("lookup", move || {
            loop {
                let found = url.resolve();
                let pause = if found.is_ok() { REFRESH } else { REFRESH_WITHOUT_DNS };
                publish.send_modify(|route| route.learn(found));
                first_lookup.get_or_init(|| ());
                if asked.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Disconnected) {
                    return;
                }
                let mut credentials = publish.borrow().credentials.clone();
                files.reload(&mut credentials);
                publish.send_modify(|route| route.credentials = credentials);
            }
        })?;
        Ok(remote)
    }

    /// Waits only for the very first lookup.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>> {
        self.first_lookup.wait();
        self.route.borrow().addresses.clone().map_err(|problem| anyhow!(problem))
    }

    /// After a failure: the server may have moved, or the token may have been replaced.
    pub fn refresh(&self) {
        let _ = self.refresh_now.try_send(());
    }

    /// Asks the first of the addresses that takes the connection. Any status is an answer.
    pub fn send(&self, addresses: &[SocketAddr], call: Call) -> Result<Response<Body>> {
        let credentials = self.route.borrow().credentials.clone();
        // A proxy or a redirect would take the token where the user did not send it.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("foreshock/", env!("CARGO_PKG_VERSION")))
            .input_buffer_size(BUFFER_BYTES)
            .max_response_header_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(self.head_timeout))
            .timeout_per_read(Some(LONGEST_SILENCE.max(self.head_timeout)))
            .timeout_global(Some(call.timeout))
            .tls_config(credentials.tls())
            .build();
        let agent = Agent::with_parts(config, DefaultConnector::new(), Known(addresses.to_vec()));
        let mut request = Request::builder().method(call.method).uri(self.url.join(call.path));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if let Some(token) = &credentials.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        Ok(match call.body {
            Some((kind, body)) => agent.run(request.header(header::CONTENT_TYPE, kind).body(body)?),
            None => agent.run(request.body(())?),
        }?)
    }
}

impl Route {
    fn learn(&mut self, found: Result<Vec<SocketAddr>, String>) {
        let has_none = !self.addresses.as_ref().is_ok_and(|known| !known.is_empty());
        if found.is_ok() || has_none {
            self.addresses = found;
        }
    }
}

/// ureq's own resolver starts a thread for each request, and there may be no PID left.
#[derive(Debug)]
struct Known(Vec<SocketAddr>);

impl Resolver for Known {
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        self.0.iter().take(url::MOST_ADDRESSES).for_each(|&address| addresses.push(address));
        Ok(addresses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_good_addresses_stand_while_dns_is_down() {
        let at = |port| Ok(vec![SocketAddr::from(([127, 0, 0, 1], port))]);
        let down = || Err("no DNS".to_owned());
        let mut route = Route { addresses: Ok(Vec::new()), credentials: Credentials::default() };
        for (found, expected) in [(down(), down()), (at(1), at(1)), (down(), at(1)), (at(2), at(2))]
        {
            route.learn(found);
            assert_eq!(route.addresses, expected);
        }
    }
}
