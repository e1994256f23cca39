//! A server's URL. Its user and its path can be secrets, so neither is ever shown.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
};

use anyhow::{Context, Result, ensure};
use ureq::http::Uri;

/// As many as ureq takes.
pub const MOST_ADDRESSES: usize = 16;

#[derive(Clone, PartialEq)]
pub struct Url {
    /// Without a slash at its end.
    base: String,
    pub is_tls: bool,
    host_and_port: String,
}

impl Url {
    /// `text` may already end in `api_path`, and `HOST:PORT` alone means plain HTTP.
    pub fn parse(text: &str, api_path: &str) -> Result<Self> {
        let text = text.trim();
        let full = if text.contains("://") { text } else { &format!("http://{text}") };
        let uri: Uri = full.parse().ok().context("it is not a URL")?;
        let (scheme, authority) =
            uri.scheme_str().zip(uri.authority()).context("it has no host")?;
        ensure!(["http", "https"].contains(&scheme), "it starts with neither http:// nor https://");
        ensure!(!authority.host().is_empty(), "it has no host");
        ensure!(uri.query().is_none(), "it has a query");
        // Otherwise the start of a password could pass for the host, and be shown.
        ensure!(
            text.matches('@').count() == authority.as_str().matches('@').count(),
            "it has an @ after the host; a password cannot hold /, ? or #"
        );
        let is_tls = scheme == "https";
        let has_port = !authority.as_str().ends_with(authority.host());
        let port = match has_port {
            true => authority.port_u16().context("its port is not a number up to 65535")?,
            false if is_tls => 443,
            false => 80,
        };
        let path = uri.path().trim_end_matches('/');
        let path = path.strip_suffix(api_path).unwrap_or(path);
        Ok(Self {
            base: format!("{scheme}://{authority}{path}"),
            is_tls,
            host_and_port: format!("{}:{port}", authority.host()),
        })
    }

    pub fn has_name(&self) -> bool {
        self.host_and_port.parse::<SocketAddr>().is_err()
    }

    pub(super) fn join(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    pub(super) fn resolve(&self) -> Result<Vec<SocketAddr>, String> {
        let found = self.host_and_port.to_socket_addrs().map_err(|error| error.to_string())?;
        Ok(found.take(MOST_ADDRESSES).collect())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host_and_port)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_url_is_taken_as_people_paste_it() {
        for (text, target, shown) in [
            (" am:9093\n", "http://am:9093/api", "am:9093"),
            ("HTTP://am:9093/", "http://am:9093/api", "am:9093"),
            ("http://am:9093/#/alerts", "http://am:9093/api", "am:9093"),
            ("https://am/prefix/api/", "https://am/prefix/api", "am:443"),
            ("http://me:pass@[::1]:9093", "http://me:pass@[::1]:9093/api", "[::1]:9093"),
        ] {
            let url = Url::parse(text, "/api").unwrap();
            assert_eq!((url.join("/api"), url.to_string()), (target.into(), shown.into()));
        }
        for text in ["", "ftp://am", "http://am:99999", "http://am:x", "http://:1", "am/?a=b"] {
            assert!(Url::parse(text, "/api").is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_password_is_never_shown(text in "(https?://)?me:(7391[/?#@:% é]{0,2}){1,3}@am(:1)?(/7391)?") {
            let shown = Url::parse(&text, "/api").map_or_else(|error| format!("{error:#}"), |url| url.to_string());
            prop_assert!(!shown.contains("7391"), "{shown}");
        }
    }
}
