//! The Helm chart, and the other files under `deploy`.

use anyhow::{Context, Result, ensure};
use foreshock_lab::{tools, wait::wait_for};
use serde_json::Value;

use crate::{control_plane::ControlPlane, image, programs};

pub const FOLDER: &str = "deploy/chart";
pub const NAMESPACE: &str = "foreshock";
pub const MANIFEST: &str = "deploy/foreshock.yaml";

/// A YAML or JSON file, by its path in the workspace.
pub fn read(path: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(&std::fs::read_to_string(tools::workspace().join(path))?)?)
}

fn image_flag() -> String {
    format!("--set=image.repository={}", image::AGENT)
}

/// Installs or upgrades a release. `flags` are helm's.
pub fn install(plane: &ControlPlane, release: &str, flags: &[&str]) -> Result<()> {
    let command = ["upgrade", "--install", release, FOLDER, "--create-namespace", &image_flag()];
    plane.helm(&[&command[..], &["--namespace", NAMESPACE], flags].concat()).map(drop)
}

/// The release's pod, once it is ready.
pub fn agent_pod(plane: &ControlPlane, release: &str) -> Result<Value> {
    let selector = format!("--selector=app.kubernetes.io/instance={release}");
    wait_for("the agent's pod", || {
        let pod = plane.get(&["pods", "--namespace", NAMESPACE, &selector])?["items"][0].take();
        let is_ready = pod["status"]["containerStatuses"][0]["ready"] == true;
        ensure!(is_ready && pod["metadata"]["deletionTimestamp"].is_null(), "{}", pod["status"]);
        Ok(pod)
    })
}

/// What `helm template` prints, or else what it complains of.
pub fn template(flags: &[&str]) -> Result<String> {
    let shell = tools::shell()?;
    let command = shell.cmd(programs::kubernetes("helm")?).args(["template", "foreshock", FOLDER]);
    let command = command.args(["--namespace", NAMESPACE, "--kube-version=1.31", &image_flag()]);
    let output = command.args(flags).ignore_status().output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The chart's one object of a kind.
pub fn object(kind: &str, flags: &[&str]) -> Result<Value> {
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&template(flags)?)?;
    objects.into_iter().find(|object| object["kind"] == kind).with_context(|| format!("no {kind}"))
}

/// What [`MANIFEST`] must hold.
pub fn manifest() -> Result<String> {
    let head = format!(
        "# `cargo xtask manifest` makes this from the chart's defaults. Put your own image
# in place of {}; docs/install.md shows how.
apiVersion: v1
kind: Namespace
metadata:
  name: {NAMESPACE}
  labels:
    # The stricter levels refuse host paths and the probes' capabilities.
    pod-security.kubernetes.io/enforce: privileged
",
        image::AGENT
    );
    Ok(head + &template(&[])?)
}
