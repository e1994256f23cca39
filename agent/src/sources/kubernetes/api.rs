//! Requests to the Kubernetes API server.

use std::{fmt, io::Read, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use serde::Deserialize;
use ureq::http::Method;

use crate::runtime::remote::{Call, CredentialFiles, Remote, Url};

/// The longest pause before a failed request is repeated. This and the next three are guesses.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of the body of an error is read.
const LONGEST_ERROR_BYTES: u64 = 16 * 1024;
const LONGEST_FIRST_PAUSE: Duration = Duration::from_secs(5);

/// Agents that start together do not all ask in the same moment.
pub fn first_pause() -> Duration {
    LONGEST_FIRST_PAUSE.mul_f64(fastrand::f64())
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Watch this node and its pods in the API, and write a condition and Events
    #[arg(long, env = "FORESHOCK_KUBERNETES", value_parser = BoolishValueParser::new())]
    kubernetes: bool,

    /// With --kubernetes: write Events, but no condition
    #[arg(long, env = "FORESHOCK_NO_NODE_CONDITION", value_parser = BoolishValueParser::new())]
    pub no_node_condition: bool,

    /// The API server [default: the one of the pod's cluster]
    #[arg(long, env = "FORESHOCK_KUBERNETES_URL", hide_env_values = true, value_name = "URL")]
    kubernetes_url: Option<String>,

    /// The API server's CA
    #[arg(
        long,
        env = "FORESHOCK_KUBERNETES_CA_FILE",
        value_name = "FILE",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    )]
    kubernetes_ca_file: PathBuf,

    /// The token for the API server
    #[arg(
        long,
        env = "FORESHOCK_KUBERNETES_TOKEN_FILE",
        value_name = "FILE",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    )]
    kubernetes_token_file: PathBuf,
}

impl Options {
    fn url(&self) -> Result<Url> {
        let of_pod = || {
            let variable = |name| std::env::var(format!("KUBERNETES_SERVICE_{name}")).ok();
            let (host, port) = (variable("HOST")?, variable("PORT")?);
            let host = if host.contains(':') { format!("[{host}]") } else { host };
            Some(format!("https://{host}:{port}"))
        };
        let text = self.kubernetes_url.clone().or_else(of_pod);
        let text = text.context("--kubernetes needs --kubernetes-url outside a pod")?;
        let url =
            Url::parse(&text, "/api").context("--kubernetes-url is not like https://HOST:6443")?;
        ensure!(url.is_tls, "--kubernetes-url must start with https://, since it gets the token");
        Ok(url)
    }
}

#[derive(Clone)]
pub struct Api {
    remote: Remote,
    /// Safe in a path and in a query.
    pub node: String,
}

/// The `Status` object with which the API server refuses a request.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    code: u16,
    message: String,
}

impl Refusal {
    pub const EXISTS: u16 = 409;
    pub const GONE: u16 = 410;

    /// `None` if the server did not answer at all.
    pub fn code_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("the API server answers {} {}", self.code, self.message).trim_end())
    }
}

impl std::error::Error for Refusal {}

impl Api {
    /// `None` without `--kubernetes`.
    pub fn connect(options: &Options, node: &str) -> Result<Option<Self>> {
        if !options.kubernetes {
            return Ok(None);
        }
        ensure!(
            node.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')),
            "{node:?} cannot be a Node's name; give --node-name as `kubectl get nodes` shows it"
        );
        let files = CredentialFiles {
            ca: Some(options.kubernetes_ca_file.clone()),
            token: Some(options.kubernetes_token_file.clone()),
        };
        let remote = Remote::start(options.url()?, files).context("--kubernetes")?;
        Ok(Some(Self { remote, node: node.to_owned() }))
    }

    pub fn get(&self, path: &str, timeout: Duration) -> Result<impl Read + use<>> {
        self.call(Call { method: Method::GET, path, body: None, timeout })
    }

    pub fn create(&self, path: &str, object: &serde_json::Value) -> Result<()> {
        self.write(Method::POST, path, "application/json", object)
    }

    pub fn patch(&self, path: &str, patch: &serde_json::Value) -> Result<()> {
        self.write(Method::PATCH, path, "application/strategic-merge-patch+json", patch)
    }

    fn write(
        &self,
        method: Method,
        path: &str,
        kind: &str,
        body: &serde_json::Value,
    ) -> Result<()> {
        let body = body.to_string();
        let body = Some((kind, body.as_bytes()));
        self.call(Call { method, path, body, timeout: WRITE_TIMEOUT }).map(drop)
    }

    fn call(&self, call: Call) -> Result<impl Read + use<>> {
        let attempt = || {
            let (head, body) = self.remote.send(&self.remote.addresses()?, call)?.into_parts();
            if head.status.is_success() {
                return Ok(body.into_reader());
            }
            let status = body.into_reader().take(LONGEST_ERROR_BYTES);
            let refusal = serde_json::from_reader(status).unwrap_or_default();
            Err(Refusal { code: head.status.as_u16(), ..refusal }.into())
        };
        attempt().inspect_err(|_| self.remote.refresh())
    }
}
