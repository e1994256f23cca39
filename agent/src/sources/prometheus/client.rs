//! The queries of the HTTP API. Times are Unix seconds, and every error names the server.

use std::{io, ops::RangeInclusive, thread::sleep, time::Duration};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, Method};

use super::{
    answer::{self, Labels, QueryResult, Series, TooLarge},
    selector::Matchers,
};
use crate::runtime::remote::{Call, CredentialFiles, Remote, Url};

const API_PATH: &str = "/api/v1";

/// Pages that people have open when they copy the address.
const PAGES: [&str; 7] =
    ["/api/v1/query", "/api/v1/query_range", "/graph", "/query", "/alerts", "/targets", "/vmui"];

/// Thanos is to fail rather than leave a store out, and to give raw samples. VictoriaMetrics is to
/// fail likewise, and not to move the times to suit its cache. Other servers ignore these.
const WHOLE_AND_RAW: [(&str, &str); 4] = [
    ("partial_response", "false"),
    ("max_source_resolution", "0s"),
    ("deny_partial_response", "1"),
    ("nocache", "1"),
];

/// Longer parameters go in the body of a POST, since proxies limit a request's line to 4 or 8 KiB.
const LONGEST_GET: usize = 3000;

/// A long backtest should outlast a busy moment. These statuses are tried again after each pause.
const BUSY: [u16; 4] = [429, 502, 503, 504];
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

pub struct Access {
    pub files: CredentialFiles,
    pub headers: HeaderMap,
    /// For each query.
    pub timeout: Duration,
}

pub struct Client {
    remote: Remote,
    timeout: Duration,
}

impl Client {
    /// `url` may hold a user and a password, and is never shown.
    pub fn new(url: &str, Access { files, headers, timeout }: Access) -> Result<Self> {
        // A ? before the @ is part of a password, which the parser refuses without showing it.
        let host = url.rfind('@').filter(|at| !url[..*at].contains("?g0.")).unwrap_or(0);
        let end = url[host..].find(['?', '#']).map_or(url.len(), |end| host + end);
        let url = url[..end].trim().trim_end_matches('/');
        let url = PAGES.iter().find_map(|page| url.strip_suffix(page)).unwrap_or(url);
        let url =
            Url::parse(url, API_PATH).context("the URL is not like http://prometheus:9090")?;
        let mut remote = Remote::start(url, files)?;
        (remote.headers, remote.head_timeout) = (headers, timeout);
        Ok(Self { remote, timeout })
    }

    /// For messages.
    pub fn name(&self) -> String {
        format!("Prometheus at {}", self.remote.url)
    }

    pub fn query(&self, expression: &str, time: f64) -> Result<Vec<Series>> {
        let parameters = [("query", expression), ("time", &format!("{time:.3}"))];
        self.ask("/query", &parameters).map(|data: QueryResult| data.result)
    }

    /// Prometheus refuses more than 11,000 steps.
    pub fn query_range(
        &self,
        expression: &str,
        times: RangeInclusive<f64>,
        step: Duration,
    ) -> Result<Vec<Series>> {
        let step = step.as_secs_f64().to_string();
        let data: QueryResult =
            self.ask_over("/query_range", &[("query", expression), ("step", &step)], times)?;
        Ok(data.result)
    }

    /// It reads the index alone, so it may list series from a little outside the times.
    pub fn series(&self, matchers: &Matchers, times: RangeInclusive<f64>) -> Result<Vec<Labels>> {
        self.ask_over("/series", &[("match[]", &matchers.to_string())], times)
    }

    /// The values that a label has in the matching series, as exact in time as [`Self::series`].
    pub fn label_values(
        &self,
        label: &str,
        matchers: &Matchers,
        times: RangeInclusive<f64>,
    ) -> Result<Vec<String>> {
        self.ask_over(
            &format!("/label/{label}/values"),
            &[("match[]", &matchers.to_string())],
            times,
        )
    }

    fn ask_over<T: DeserializeOwned>(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
        times: RangeInclusive<f64>,
    ) -> Result<T> {
        let [start, end] = [times.start(), times.end()].map(|time| format!("{time:.3}"));
        self.ask(path, &[parameters, &[("start", &start), ("end", &end)]].concat())
    }

    fn ask<T: DeserializeOwned>(&self, path: &str, parameters: &[(&str, &str)]) -> Result<T> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        let form = form.extend_pairs(parameters).extend_pairs(WHOLE_AND_RAW).finish();
        self.exchange(path, &form)
            .map_err(|error| self.plainly(error))
            .with_context(|| format!("cannot query {}", self.name()))
    }

    fn exchange<T: DeserializeOwned>(&self, path: &str, form: &str) -> Result<T> {
        let (method, path, body) = match form.len() > LONGEST_GET {
            true => {
                let body = ("application/x-www-form-urlencoded", form.as_bytes());
                (Method::POST, format!("{API_PATH}{path}"), Some(body))
            }
            false => (Method::GET, format!("{API_PATH}{path}?{form}"), None),
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            let call = Call { method: method.clone(), path: &path, body, timeout: self.timeout };
            let response = self.remote.send(&self.remote.addresses()?, call)?;
            let (status, body) = (response.status(), response.into_body().into_reader());
            if status.is_success() {
                return answer::read(body);
            }
            let error = answer::refusal(status, body);
            let is_busy = BUSY.contains(&status.as_u16()) && !error.is::<TooLarge>();
            sleep(pauses.next().filter(|_| is_busy).ok_or(error)?);
        }
    }

    /// Puts an error of the connection in the user's terms.
    fn plainly(&self, error: anyhow::Error) -> anyhow::Error {
        let error =
            error.downcast::<io::Error>().map(ureq::Error::from).or_else(|it| it.downcast());
        match error {
            Ok(ureq::Error::Timeout(ureq::Timeout::Connect)) => anyhow!("the connection timed out"),
            Ok(ureq::Error::Timeout(_)) => anyhow!(
                "no whole answer within {} s; raise --timeout if it is only slow",
                self.timeout.as_secs_f64()
            ),
            Ok(error) if error.to_string().contains("UnknownIssuer") => {
                anyhow!("its certificate is from an unknown CA; give --ca-file")
            }
            Ok(ureq::Error::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                anyhow!("its answer is cut short")
            }
            Ok(ureq::Error::Io(error)) => error.into(),
            Ok(other) => other.into(),
            Err(other) => other,
        }
    }
}
