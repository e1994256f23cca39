//! Builds container images with buildah, which needs no daemon.

use std::path::Path;

use anyhow::Result;
use foreshock_lab::{
    machine,
    tools::{self, Arch},
};
use xshell::cmd;

/// The agent's image in the lab, with the chart's own version as its tag.
pub const AGENT: &str = "localhost/foreshock";

/// Busybox alone. It sleeps unless it is given a command.
pub const IDLE: &str = "localhost/idle:1";

/// Builds `deploy/Containerfile` around a binary, into an OCI archive.
pub fn agent(binary: &Path, arch: Arch, archive: &Path) -> Result<()> {
    let (shell, context) = (tools::shell()?, tempfile::tempdir()?);
    let folder = shell.create_dir(context.path().join(arch.name()))?;
    shell.change_dir(folder);
    machine::copy_program(&shell, binary, "foreshock")?;
    let recipe = tools::workspace().join("deploy/Containerfile");
    let name = format!("{AGENT}:{}", env!("CARGO_PKG_VERSION"));
    build(&recipe, context.path(), arch, &name, archive)
}

pub fn idle(archive: &Path) -> Result<()> {
    let busybox = machine::REFERENCE.busybox()?;
    let recipe = tools::workspace().join("tests/cluster/node/idle.Containerfile");
    build(&recipe, busybox.parent().expect("it is in bin"), Arch::Amd64, IDLE, archive)
}

fn build(recipe: &Path, context: &Path, arch: Arch, name: &str, archive: &Path) -> Result<()> {
    tools::install(&["buildah"])?;
    let (shell, store) = (tools::shell()?, tempfile::tempdir()?);
    let (store, arch) = (store.path(), arch.name());
    cmd!(shell, "buildah --root {store}/root --runroot {store}/run --storage-driver vfs build")
        .args(["--quiet", "--isolation=chroot", "--timestamp=0"])
        .args([format!("--platform=linux/{arch}"), format!("--build-arg=TARGETARCH={arch}")])
        .arg(format!("--tag=oci-archive:{}:{name}", archive.display()))
        .arg("--file")
        .args([recipe, context])
        .read()?;
    Ok(())
}
