//! The flags for reaching a Prometheus. clap would quote a value that it rejects, and a header can
//! hold a secret, so those are checked here.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};

use crate::{
    runtime::remote::CredentialFiles,
    sources::prometheus::{Access, Client, Matchers},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Prometheus")]
pub struct Options {
    /// Send the bearer token in this file
    #[arg(long, env = "FORESHOCK_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Check the server's certificate against this PEM file, not the system's CAs
    #[arg(long, env = "FORESHOCK_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// Send this header, such as a tenant's; repeatable
    #[arg(long, env = "FORESHOCK_HEADER", hide_env_values = true, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// Read only the series that match, such as cluster="prod"
    #[arg(long, env = "FORESHOCK_SELECTOR", value_name = "MATCHERS")]
    selector: Option<String>,

    /// How long to wait for each query
    #[arg(long, env = "FORESHOCK_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = super::client::timeout)]
    timeout: Duration,
}

impl Options {
    pub fn client(&self, url: &str) -> Result<Client> {
        let lines = self.header.iter().flat_map(|text| text.lines());
        let headers =
            (1..).zip(lines.filter(|line| !line.trim().is_empty())).map(|(number, line)| {
                header(line).with_context(|| {
                    format!("--header number {number} is not like 'X-Scope-OrgID: prod'")
                })
            });
        let headers: HeaderMap = headers.collect::<Result<_>>()?;
        ensure!(
            self.token_file.is_none() || !headers.contains_key(AUTHORIZATION),
            "give either --token-file or an Authorization header"
        );
        let files = CredentialFiles { ca: self.ca_file.clone(), token: self.token_file.clone() };
        Client::new(url, Access { files, headers, timeout: self.timeout })
    }

    pub fn scope(&self) -> Matchers {
        Matchers::written(self.selector.as_deref().unwrap_or_default())
    }
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once([':', '='])?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}
