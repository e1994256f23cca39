//! A real Alertmanager with the shipped route, and a webhook behind each receiver.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use foreshock_lab::{ports::free_port, process::Running, scrape, wait::wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{chart, programs};

/// Shorter than the shipped one, so that a second notification would show at once.
pub const GROUP_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Notification {
    pub at: Instant,
    pub body: Value,
}

pub struct Alertmanager {
    pub port: u16,
    notifications: Arc<Mutex<Vec<Notification>>>,
    _server: Running,
    _folder: TempDir,
}

impl Alertmanager {
    pub fn start() -> Result<Self> {
        let notifications = Arc::default();
        let webhook = start_webhook(Arc::clone(&notifications))?;
        let mut config = chart::read("deploy/alertmanager.yml")?;
        let route = &mut config["route"]["routes"][0];
        route["group_interval"] = json!(format!("{}s", GROUP_INTERVAL.as_secs()));
        // Here the stuck nodes report at once, and need not be waited for.
        route["routes"][0]["group_wait"] = route["group_wait"].clone();
        for receiver in config["receivers"].as_array_mut().context("no receivers")? {
            receiver["webhook_configs"] = json!([{"url": webhook, "send_resolved": true}]);
        }

        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        std::fs::write(folder.path().join("config.yml"), config.to_string())?;
        let mut command = programs::alertmanager()?;
        command.current_dir(folder.path()).args(["--config.file=config.yml", "--storage.path=."]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let server = Running::logged("alertmanager", command)?;
        let alertmanager = Self { port, notifications, _server: server, _folder: folder };
        wait_for("Alertmanager", || alertmanager.alerts())?;
        Ok(alertmanager)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Those that have not resolved.
    pub fn alerts(&self) -> Result<Vec<Value>> {
        let url = format!("{}/api/v2/alerts", self.url());
        Ok(serde_json::from_str(&scrape::get(&url, Duration::from_secs(30))?)?)
    }

    pub fn notifications(&self) -> Vec<Notification> {
        self.notifications.lock().expect("the webhook does not panic").clone()
    }
}

fn start_webhook(notifications: Arc<Mutex<Vec<Notification>>>) -> Result<String> {
    let server = tiny_http::Server::http("127.0.0.1:0").map_err(|error| anyhow!(error))?;
    let url = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
            let notification = Notification { at: Instant::now(), body };
            notifications.lock().expect("no reader panics").push(notification);
            let _ = request.respond(tiny_http::Response::empty(200));
        }
    });
    Ok(url)
}
