//! The answers of the HTTP API. One that the server does not vouch for as whole is an error.

use std::{
    collections::BTreeMap,
    fmt,
    io::{BufReader, Read},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use ureq::http::StatusCode;

/// How much of a refusal is read, and how many of its letters are shown.
const REFUSAL_BYTES: u64 = 16 << 10;
const LETTERS_SHOWN: usize = 240;

/// What Prometheus, Thanos, Mimir and VictoriaMetrics say of a query that asks too much at once.
const TOO_LARGE: [&str; 5] = ["too many", "exceed", "limit", "-search.max", "timed out"];

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// To Prometheus, an absent label is an empty one.
    pub fn get(&self, label: &str) -> &str {
        self.0.get(label).map_or("", String::as_str)
    }
}

#[derive(Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: Labels,
    value: Option<(f64, Number)>,
    #[serde(default)]
    values: Vec<(f64, Number)>,
}

impl Series {
    /// Each is a Unix time in seconds, and a finite value.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        let points = self.value.iter().chain(&self.values).map(|(time, value)| (*time, value.0));
        points.filter(|(_, value)| value.is_finite())
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Number(f64);

impl TryFrom<String> for Number {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
pub struct QueryResult {
    pub result: Vec<Series>,
}

#[derive(Deserialize)]
struct Answer<T> {
    status: String,
    data: Option<T>,
    error: Option<String>,
    /// Thanos names here each store that did not answer.
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics's.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

/// The server refused a query for its size, so one for a shorter time may pass.
#[derive(Debug)]
pub struct TooLarge(String);

impl std::error::Error for TooLarge {}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it refuses even a short query: {}", self.0)
    }
}

/// An error in reading the body is passed on as an [`std::io::Error`].
pub fn read<T: DeserializeOwned>(body: impl Read) -> Result<T> {
    let answer: Answer<T> = match serde_json::from_reader(BufReader::with_capacity(64 << 10, body))
    {
        Ok(answer) => answer,
        Err(error) if error.is_io() => return Err(std::io::Error::from(error).into()),
        Err(error) if error.is_eof() => bail!("its answer is cut short"),
        Err(_) => bail!("its answer is not that of Prometheus's API; is a login page in the way?"),
    };
    ensure!(answer.status == "success", "it says: {}", short(&answer.error.unwrap_or_default()));
    ensure!(!answer.is_partial, "its answer is partial: some of its storage did not answer");
    if let Some(warning) = answer.warnings.iter().flatten().next() {
        bail!("its answer may be partial, since it warns: {}", short(warning));
    }
    answer.data.context("its answer has no data")
}

pub fn refusal(status: StatusCode, body: impl Read) -> anyhow::Error {
    let mut bytes = Vec::new();
    // The status alone is still an answer.
    let _ = body.take(REFUSAL_BYTES).read_to_end(&mut bytes);
    let stated =
        serde_json::from_slice(&bytes).ok().and_then(|it: Answer<serde_json::Value>| it.error);
    let text = String::from_utf8_lossy(&bytes);
    // A proxy may echo the request, whose path and headers can hold a secret.
    let plain = text.trim().lines().next().filter(|line| !line.starts_with(['<', '{']));
    let plain = plain.filter(|line| !line.contains("/api/v1/")).unwrap_or_default();
    let reason = short(stated.as_deref().unwrap_or(plain));
    let advice = match status.as_u16() {
        400 | 413 | 422 | 503 if TOO_LARGE.iter().any(|words| reason.contains(words)) => {
            return TooLarge(reason).into();
        }
        300..400 => "; a redirect is not followed, so give the URL that it leads to",
        401 if reason == "no org id" => "; give the tenant with --header 'X-Scope-OrgID: NAME'",
        // The reason may quote the token that it refuses.
        401 | 403 => {
            return anyhow!(
                "it answers {status}; check --token-file, --header, or the user and password in the URL"
            );
        }
        404 => "; the URL may lack a prefix, such as /prometheus",
        _ => "",
    };
    let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
    anyhow!("it answers {status}{reason}{advice}")
}

fn short(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LETTERS_SHOWN).collect()
}
