//! `cargo xtask dist`: for each architecture, a package with the static binary and an
//! image. Nothing is published.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foreshock_cluster::{chart, drills::host, image};
use foreshock_lab::tools::{self, Arch};
use tempfile::TempDir;
use xshell::cmd;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "amd64,arm64", value_delimiter = ',', value_parser = arch)]
    arch: Vec<Arch>,
    /// Also run each package in a guest: amd64 under its systemd unit
    #[arg(long)]
    boot: bool,
}

fn arch(name: &str) -> Result<Arch> {
    let is_named = |arch: &Arch| [arch.name(), arch.machine()].contains(&&*name.replace('-', "_"));
    Arch::ALL.into_iter().find(is_named).context("expected amd64 or arm64")
}

pub fn run(options: &Options) -> Result<()> {
    for &arch in &options.arch {
        let binary = if arch == Arch::NATIVE {
            tools::build_agent()?
        } else {
            tools::build_agent_for(arch)?
        };
        let package = package(&binary, arch)?;
        let archive = folder().join(format!("foreshock-image-{}.tar", arch.name()));
        image::agent(&binary, arch, &archive)?;
        println!("{}\n{}", package.display(), archive.display());
        if options.boot {
            let files = unpack(&package)?;
            match arch {
                Arch::Amd64 => host::run_under_systemd(files.path())?,
                Arch::Arm64 => host::run_on_arm64(files.path())?,
            }
            println!("in an {} guest, every source works and the probes count", arch.name());
        }
    }
    Ok(())
}

fn folder() -> PathBuf {
    tools::target().join("dist")
}

/// The archive has `foreshock`, its unit and its licence at the top.
pub fn package(binary: &Path, arch: Arch) -> Result<PathBuf> {
    let shell = tools::shell()?;
    let name = format!("foreshock-{}-linux-{}.tar.gz", env!("CARGO_PKG_VERSION"), arch.name());
    let (archive, files) = (shell.create_dir(folder())?.join(name), tempfile::tempdir()?);
    let files = files.path();
    shell.copy_file(binary, files.join("foreshock"))?;
    cmd!(shell, "cp LICENSE deploy/foreshock.service {files}").read()?;
    cmd!(shell, "tar --create --gzip --owner=0 --group=0 --file {archive} --directory {files}")
        .args(["foreshock", "foreshock.service", "LICENSE"])
        .read()?;
    Ok(archive)
}

/// Unpacks a package outside the checkout.
pub fn unpack(package: &Path) -> Result<TempDir> {
    let (shell, folder) = (tools::shell()?, tempfile::tempdir()?);
    cmd!(shell, "tar --extract --file {package} --directory").arg(folder.path()).read()?;
    Ok(folder)
}

pub fn write_manifest() -> Result<()> {
    Ok(tools::shell()?.write_file(chart::MANIFEST, chart::manifest()?)?)
}
