//! Talks to a running agent.

use std::{fmt, io::Read, net::Ipv6Addr, str::FromStr, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use ureq::http::Uri;

use crate::snapshot::Status;

const PORT: u16 = 9747;

/// Far above the status of any node.
const LARGEST_STATUS_BYTES: u64 = 32 << 20;

/// Where an agent's paths start, without the last slash.
#[derive(Clone, Debug, PartialEq)]
pub struct Address(String);

/// People paste a node's name, `host:9747`, or the address of whichever page they have open.
impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let pages = ["/recording", "/status", "/status.txt", "/metrics", "/healthz"];
        let text = pages.iter().find_map(|page| text.strip_suffix(page)).unwrap_or(text);
        let (scheme, rest) =
            text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        if scheme.is_some_and(|scheme| !scheme.eq_ignore_ascii_case("http")) {
            return Err("an agent speaks plain http://".to_owned());
        }
        let url = match rest {
            _ if rest.parse::<Ipv6Addr>().is_ok() => format!("http://[{rest}]"),
            _ if rest.starts_with(':') => format!("http://127.0.0.1{rest}"),
            _ if rest.parse::<u16>().is_ok() => format!("http://127.0.0.1:{rest}"),
            _ => format!("http://{rest}"),
        };
        let expected = || "expected HOST, HOST:PORT or http://HOST:PORT".to_owned();
        let uri: Uri = url.parse().map_err(|_| expected())?;
        let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or_else(expected)?;
        match authority.port_u16() {
            None if !authority.as_str().ends_with(authority.host()) => Err(expected()),
            // A whole URL without a port is a proxy's, on port 80.
            None if scheme.is_none() => {
                Ok(Self(format!("http://{authority}:{PORT}{}", uri.path().trim_end_matches('/'))))
            }
            _ => Ok(Self(url)),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Address {
    /// `first_byte` is for the answer to begin, and `whole` for it to end.
    pub fn get(
        &self,
        path: &str,
        first_byte: Duration,
        whole: Duration,
    ) -> Result<impl Read + use<>> {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(first_byte))
            .timeout_recv_response(Some(first_byte))
            .timeout_global(Some(whole));
        let response =
            config.build().new_agent().get(format!("{self}{path}")).call().map_err(|error| {
                match error {
                    ureq::Error::Timeout(_) => {
                        anyhow!("no answer within {} s", first_byte.as_secs_f64())
                    }
                    ureq::Error::Io(error) => error.into(),
                    other => other.into(),
                }
            })?;
        let (status, body) = (response.status(), response.into_body().into_reader());
        if !status.is_success() {
            let mut reason = Vec::new();
            body.take(200).read_to_end(&mut reason)?;
            bail!("{status}: {}", String::from_utf8_lossy(&reason).trim());
        }
        Ok(body)
    }
}

#[derive(Clone, clap::Args)]
pub struct Connection {
    /// The agent: HOST, HOST:PORT or a URL [default: 127.0.0.1:9747]
    #[arg(long, env = "FORESHOCK_URL", value_name = "URL")]
    url: Option<Address>,

    /// How long to wait for each status
    #[arg(long, env = "FORESHOCK_TIMEOUT", value_name = "TIME", default_value = "5s", value_parser = timeout)]
    timeout: Duration,
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
    time.filter(|time| !time.is_zero() && time.as_secs() <= 3600)
        .ok_or_else(|| "expected a time of up to an hour, such as 5s".to_owned())
}

pub struct Client {
    address: Address,
    timeout: Duration,
}

impl Client {
    /// `named` is an agent that was given as an argument.
    pub fn new(options: &Connection, named: Option<Address>) -> Self {
        // In the agent's own pod or unit, its setting tells where it is.
        let own = || std::env::var("FORESHOCK_LISTEN").ok()?.parse().ok();
        let address = named.or_else(|| options.url.clone()).or_else(own);
        let address = address.unwrap_or_else(|| Address(format!("http://127.0.0.1:{PORT}")));
        Self { address, timeout: options.timeout }
    }

    /// The status, and the JSON that it came as.
    pub fn status(&self, query: &str) -> Result<(Status, Vec<u8>)> {
        let mut json = Vec::new();
        let answer = self.address.get(&format!("/status{query}"), self.timeout, self.timeout);
        answer
            .and_then(|body| Ok(body.take(LARGEST_STATUS_BYTES).read_to_end(&mut json)?))
            .with_context(|| format!("cannot reach an agent at {}", self.address))?;
        let status = serde_json::from_slice(&json)
            .with_context(|| format!("{} is not a Foreshock agent", self.address))?;
        Ok((status, json))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_address_is_taken_as_people_paste_it() {
        for (typed, meant) in [
            ("node-3", "http://node-3:9747"),
            (" node-3:80/ ", "http://node-3:80"),
            (":1234", "http://127.0.0.1:1234"),
            ("1234", "http://127.0.0.1:1234"),
            ("::1", "http://[::1]:9747"),
            ("[::1]:5/metrics", "http://[::1]:5"),
            ("HTTP://node-3:9747/?refresh#top", "http://node-3:9747"),
            ("http://proxy/pods/a:9747/proxy/status", "http://proxy/pods/a:9747/proxy"),
        ] {
            assert_eq!(typed.parse(), Ok(Address(meant.to_owned())), "{typed}");
        }
        for wrong in ["", "https://node-3", "node-3:port", "node-3:99999", "two words", "/tmp/x"] {
            assert!(wrong.parse::<Address>().is_err(), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn what_is_accepted_reads_back_the_same(text in "(http://)?[a1:./\\[\\]?@ ]{0,12}") {
            if let Ok(address) = text.parse::<Address>() {
                prop_assert_eq!(address.to_string().parse(), Ok(address));
            }
        }
    }
}
