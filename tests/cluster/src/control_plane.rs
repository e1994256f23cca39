//! etcd, the API server and, if asked for, the controllers and the scheduler.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use foreshock_lab::{
    ports::{free_address, free_port},
    process::Running,
    tools,
    wait::wait_for,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use xshell::cmd;

use crate::{node, programs};

/// Where a guest and its pods find the API server: the first service address.
pub const SERVICE_ADDRESS: &str = "10.0.2.1";

pub struct ControlPlane {
    pub port: u16,
    pub admin_token: String,
    pub(crate) node_token: String,
    etcd_url: String,
    api_server: Option<Running>,
    others: Vec<Running>,
    folder: TempDir,
}

impl ControlPlane {
    /// etcd and the API server alone, with RBAC and the node restrictions on.
    pub fn start() -> Result<Self> {
        tools::install(&["openssl"])?;
        let (shell, folder) = (tools::shell()?, tempfile::tempdir()?);
        shell.change_dir(folder.path());
        let token = || std::iter::repeat_with(fastrand::alphanumeric).take(32).collect::<String>();
        let (admin_token, node_token) = (token(), token());
        let users = format!(
            "{admin_token},admin,1,system:masters\n{node_token},system:node:{},2,system:nodes\n",
            node::NAME
        );
        shell.write_file("tokens.csv", users)?;
        cmd!(shell, "openssl genrsa -out accounts.key 2048").ignore_stderr().read()?;

        let url = || free_address().map(|address| format!("http://{address}"));
        let (etcd, etcd_url, peer_url) = (programs::kubernetes("etcd")?, url()?, url()?);
        let etcd =
            cmd!(shell, "{etcd} --data-dir etcd --unsafe-no-fsync --listen-peer-urls {peer_url}")
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        let (others, port) = (vec![Running::logged("etcd", etcd)?], free_port()?);
        let mut plane =
            Self { port, admin_token, node_token, etcd_url, api_server: None, others, folder };
        let config = kubeconfig(&plane.url(), &plane.ca_file(), &plane.admin_token);
        shell.write_file(plane.kubeconfig(), config)?;
        plane.start_api_server()?;
        Ok(plane)
    }

    /// Adds the controller manager and the scheduler.
    pub fn with_controllers(mut self) -> Result<Self> {
        let keys = [
            "--service-account-private-key-file=accounts.key".to_owned(),
            format!("--root-ca-file={}", self.ca_file().display()),
        ];
        for (name, flags) in [("kube-controller-manager", &keys[..]), ("kube-scheduler", &[])] {
            let mut command = self.program(name)?;
            command.args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]);
            command.args(flags);
            self.others.push(Running::logged(name, command)?);
        }
        // No pod is admitted before that.
        wait_for("the controllers", || self.kubectl(&["get", "serviceaccount", "default"]))?;
        Ok(self)
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// It keeps its port, its certificate and its data.
    pub fn start_api_server(&mut self) -> Result<()> {
        let mut command = self.program("kube-apiserver")?;
        command.args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            &format!("--advertise-address={SERVICE_ADDRESS}"),
            "--bind-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.2.0/28",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        ]);
        self.api_server = Some(Running::logged("kube-apiserver", command)?);
        wait_for("the API server", || self.kubectl(&["get", "--raw", "/readyz"]))?;
        wait_for("the default namespace", || self.get(&["namespace", "default"]).map(drop))
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The API server's certificate, followed by the one that signed it.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("apiserver.crt")
    }

    /// The administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// What it printed. An error holds what it complained of.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.client("kubectl", arguments, "")
    }

    pub fn helm(&self, arguments: &[&str]) -> Result<String> {
        self.client("helm", arguments, "")
    }

    pub fn get(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&[&["get", "--output=json"], arguments].concat())?)?)
    }

    /// `manifest` is YAML or JSON.
    pub fn apply(&self, manifest: impl ToString) -> Result<()> {
        self.client("kubectl", &["apply", "--filename=-"], &manifest.to_string()).map(drop)
    }

    /// Runs kubectl or helm as the administrator, in the workspace's root.
    pub fn client(&self, name: &str, arguments: &[&str], input: &str) -> Result<String> {
        let shell = tools::shell()?;
        let command = shell.cmd(programs::kubernetes(name)?).args(arguments).stdin(input);
        // Both keep caches under the home folder.
        let command = command.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.folder.path());
        let output = command.ignore_status().output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{name} {}: {}", arguments.join(" "), complaint.trim());
        Ok(String::from_utf8(output.stdout)?)
    }

    fn program(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(programs::kubernetes(name)?);
        command.current_dir(self.folder.path());
        Ok(command)
    }
}

/// The text of a kubeconfig file.
pub fn kubeconfig(url: &str, ca_file: &Path, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": ca_file}}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "current-context": "lab",
    });
    config.to_string()
}
