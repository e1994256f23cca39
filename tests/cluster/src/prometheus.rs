//! A real Prometheus on loopback, which finds the agent through the API server.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use foreshock_lab::{ports::free_address, process::Running, scrape, tools, wait::wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;
use xshell::cmd;

use crate::{control_plane::ControlPlane, node::Node, programs};

pub struct Prometheus {
    pub url: String,
    _server: Running,
    _folder: TempDir,
}

pub struct Config {
    pub job: Value,
    pub rules: Value,
    pub external_labels: Value,
    pub alertmanager_port: Option<u16>,
}

impl Prometheus {
    pub fn start(plane: &ControlPlane, node: &Node, config: Config) -> Result<Self> {
        let Config { mut job, rules, external_labels, alertmanager_port } = config;
        // It runs outside the cluster, so it needs credentials and the forwarded address.
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] = json!(plane.kubeconfig());
        job["relabel_configs"].as_array_mut().context("the job relabels nothing")?.push(json!({
            "source_labels": ["__address__"],
            "regex": r"10\.(.+):9747",
            "replacement": format!("127.$1:{}", node.pod_port),
            "target_label": "__address__",
        }));
        let targets = Vec::from_iter(alertmanager_port.map(|port| format!("127.0.0.1:{port}")));
        let config = json!({
            "global": {"external_labels": external_labels},
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": targets}]}]},
            "rule_files": ["rules.yml"],
            "scrape_configs": [job],
        });
        Self::with_config(&config, &rules)
    }

    /// `rules` is written to `rules.yml`.
    pub fn with_config(config: &Value, rules: &Value) -> Result<Self> {
        let (shell, folder) = (tools::shell()?, tempfile::tempdir()?);
        shell.change_dir(folder.path());
        shell.write_file("prometheus.yml", config.to_string())?;
        shell.write_file("rules.yml", rules.to_string())?;
        let (program, address) = (programs::prometheus()?, free_address()?.to_string());
        let command = cmd!(shell, "{program} --web.listen-address={address}");
        let (url, server) = (format!("http://{address}"), Running::logged("prometheus", command)?);
        let prometheus = Self { url, _server: server, _folder: folder };
        wait_for("Prometheus", || prometheus.query("up"))?;
        Ok(prometheus)
    }

    /// The labels of each series that the expression gives now.
    pub fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let series = self.ask("query", &[("query", expression)])?;
        Ok(series.into_iter().map(|mut series| series["metric"].take()).collect())
    }

    /// The values that it gave in the last ten minutes, other than NaN.
    pub fn history(&self, expression: &str) -> Result<Vec<f64>> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let (start, end) = (&(now - 600).to_string(), &now.to_string());
        let range = [("query", expression), ("start", start), ("end", end), ("step", "5")];
        let series = self.ask("query_range", &range)?;
        let points = series.iter().filter_map(|series| series["values"].as_array()).flatten();
        let values = points.filter_map(|point| point[1].as_str()?.parse::<f64>().ok());
        Ok(values.filter(|value| !value.is_nan()).collect())
    }

    fn ask(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Vec<Value>> {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let url = format!("{}/api/v1/{path}?{query}", self.url);
        let answer = scrape::get(&url, Duration::from_secs(30));
        let mut answer: Value = serde_json::from_str(&answer.context(format!("{parameters:?}"))?)?;
        Ok(serde_json::from_value(answer["data"]["result"].take())?)
    }
}
