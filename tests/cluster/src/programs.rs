//! Where the cluster's programs come from.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use foreshock_lab::tools;

const PACKAGES: [&str; 5] = [
    "kubernetes-server=1.34",
    "kubernetes-node=1.34",
    "kubernetes-client=1.34",
    "kubernetes-helm=4",
    "etcd=3.4",
];

/// One of Kubernetes's programs, `etcd` or `helm`.
pub fn kubernetes(name: &str) -> Result<PathBuf> {
    Ok(tools::conda("kubernetes-1.34", &PACKAGES)?.join("bin").join(name))
}

/// A file of a Debian package.
pub fn debian(package: &str, file: &str) -> Result<PathBuf> {
    Ok(tools::unpack("bookworm", package)?.join(file))
}

/// Debian's is built without Kubernetes's service discovery.
pub fn prometheus() -> Result<PathBuf> {
    Ok(tools::conda("prometheus-2", &["prometheus=2"])?.join("bin/prometheus"))
}

/// Debian's build reads its templates from `/usr/share`, so it gets one of its own.
pub fn alertmanager() -> Result<Command> {
    const SCRIPT: &str = r#"mount --bind "$0/usr/share" /usr/share && exec "$0/usr/bin/prometheus-alertmanager" "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", SCRIPT]);
    command.arg(debian("prometheus-alertmanager", "")?).arg("--cluster.listen-address=");
    Ok(command)
}
