//! Asks an agent, as Prometheus or a person would.

use std::time::Duration;

use anyhow::Result;

/// Each request has a connection of its own, which is the harder case.
pub fn get(url: &str, timeout: Duration) -> Result<String> {
    Ok(String::from_utf8(get_bytes(url, timeout)?)?)
}

pub fn get_bytes(url: &str, timeout: Duration) -> Result<Vec<u8>> {
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(timeout)).build();
    Ok(config.new_agent().get(url).call()?.into_body().into_with_config().read_to_vec()?)
}

/// One scrape.
pub struct Metrics(pub String);

impl Metrics {
    pub fn of(agent_url: &str) -> Result<Self> {
        Ok(Self(get(&format!("{agent_url}/metrics"), Duration::from_secs(30))?))
    }

    /// What `promtool check metrics` says of it.
    pub fn promtool_complaints(&self) -> Result<String> {
        let promtool = crate::tools::unpack("bookworm", "prometheus")?.join("usr/bin/promtool");
        let shell = crate::tools::shell()?;
        let output = shell
            .cmd(promtool)
            .args(["check", "metrics"])
            .stdin(&self.0)
            .ignore_status()
            .output()?;
        let failure = if output.status.success() { "" } else { "promtool failed" };
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned() + failure)
    }

    pub fn series(&self) -> impl Iterator<Item = (&str, f64)> {
        let samples = self.0.lines().filter(|line| !line.starts_with('#'));
        samples
            .filter_map(|line| line.rsplit_once(' '))
            .filter_map(|(series, value)| Some((series, value.parse().ok()?)))
    }

    /// The sum of the series of `foreshock_<name>` that have all of `labels`.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let name = format!("foreshock_{name}");
        let matches = self.series().filter(|(series, _)| {
            series.split('{').next() == Some(&name)
                && labels
                    .iter()
                    .all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        });
        matches.map(|(_, value)| value).reduce(|a, b| a + b)
    }
}
