//! Fetches what the tests need from Debian and conda-forge, and builds what they run.
//!
//! Kernels and servers are unpacked into a cache folder, never installed, so no
//! service starts on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

/// Tests that run side by side share the cache.
static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in tests/lab")
}

pub fn target() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cache() -> Result<PathBuf> {
    let home = || std::env::home_dir().map(|home| home.join(".cache"));
    let base = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    Ok(base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("foreshock"))
}

pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(workspace());
    let path = std::env::var("PATH").unwrap_or_default();
    shell.set_var("PATH", format!("{path}:/usr/sbin:/sbin"));
    Ok(shell)
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// A command that runs as root, through sudo if need be.
pub fn as_root<'a>(shell: &'a Shell, program: impl AsRef<Path>) -> Cmd<'a> {
    if is_root() { shell.cmd(program) } else { shell.cmd("sudo").arg(program.as_ref()) }
}

/// Installs those of the packages that are missing.
pub fn install(packages: &[&str]) -> Result<()> {
    let shell = shell()?;
    let is_installed = |package: &&str| {
        let status = shell.cmd("dpkg-query").args(["-Wf", "${db:Status-Status}", package]);
        status.ignore_stderr().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> =
        packages.iter().copied().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("installing {}", missing.join(" "));
    let apt = || as_root(&shell, "env").args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    apt()
        .arg("update")
        .run()
        .context("the tests fetch their tools with apt, so they need Debian")?;
    Ok(apt().args(["install", "--yes", "--no-install-recommends"]).args(missing).run()?)
}

/// Unpacks a package of the given Debian suite, and returns its root. For a
/// kernel's metapackage it unpacks the kernel. `NAME:ARCH` is another architecture's.
pub fn unpack(suite: &str, package: &str) -> Result<PathBuf> {
    let _turn = ONE_AT_A_TIME.lock();
    let root = cache()?.join(suite).join(package);
    if root.exists() {
        return Ok(root);
    }
    eprintln!("fetching {package} from Debian {suite}");
    let shell = shell()?;
    let (package, arch) = package.split_once(':').unwrap_or((package, Arch::NATIVE.name()));
    let options = &apt_options(&shell, suite, arch)?;
    let scratch = tempfile::tempdir_in(cache()?.join(suite))?;
    shell.change_dir(scratch.path());
    let depends = cmd!(shell, "apt-cache {options...} depends {package}").read()?;
    let kernel = depends.lines().find_map(|line| {
        line.trim().strip_prefix("Depends: ").filter(|name| name.starts_with("linux-image-"))
    });
    let package = kernel.unwrap_or(package);
    cmd!(shell, "apt-get -qq {options...} download {package}").read()?;
    let archive = shell.read_dir(".")?.pop().context("apt downloaded nothing")?;
    cmd!(shell, "dpkg -x {archive} root").quiet().run()?;
    std::fs::rename(scratch.path().join("root"), &root)?;
    Ok(root)
}

/// Gives apt a source list and state of its own, on this machine's Debian mirror.
fn apt_options(shell: &Shell, suite: &str, arch: &str) -> Result<Vec<String>> {
    let state = cache()?.join(suite).join(format!("apt-{arch}"));
    let mirrors =
        cmd!(shell, "apt-get indextargets --no-release-info --format $(REPO_URI)").read()?;
    let mirror =
        |archive: &str| mirrors.lines().find(|uri| uri.trim_end_matches('/').ends_with(archive));
    let line = |uri, suite: &str| {
        format!(
            "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {uri} {suite} main\n"
        )
    };
    let mut list = line(mirror("/debian").context("apt's sources name no Debian mirror")?, suite);
    // Bullseye's security archive has closed.
    if let Some(uri) = mirror("/debian-security").filter(|_| suite != "bullseye") {
        list += &line(uri, &format!("{suite}-security"));
    }
    shell.write_file(state.join("sources.list"), list)?;
    shell.create_dir(state.join("lists/partial"))?;
    let state = state.display();
    let options = [
        format!("Dir::Etc::sourcelist={state}/sources.list"),
        "Dir::Etc::sourceparts=-".to_owned(),
        format!("Dir::State::Lists={state}/lists"),
        "Dir::State::status=/dev/null".to_owned(),
        format!("Dir::Cache={state}"),
        "APT::Sandbox::User=root".to_owned(),
        format!("APT::Architecture={arch}"),
        format!("APT::Architectures={arch}"),
    ];
    let options: Vec<_> = options.iter().map(|option| format!("-o{option}")).collect();
    shell.cmd("apt-get").arg("-qq").args(&options).arg("update").read()?;
    Ok(options)
}

/// Unpacks conda-forge packages without their dependencies, and returns their prefix.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let _turn = ONE_AT_A_TIME.lock();
    let prefix = cache()?.join(name);
    let finished = prefix.join("finished");
    if !finished.exists() {
        eprintln!("fetching {} from conda-forge", packages.join(" "));
        let shell = shell()?;
        shell.remove_path(&prefix)?;
        cmd!(shell, "micromamba create --quiet --yes --no-deps --channel conda-forge --prefix {prefix} {packages...}")
            .read()
            .with_context(|| format!("{name} comes from conda-forge, which needs micromamba"))?;
        shell.write_file(finished, "")?;
    }
    Ok(prefix)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// As Debian and container images spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// As Rust, GCC and QEMU spell it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

/// The static release binary for this machine, or the ready one that `LAB_AGENT` names.
pub fn build_agent() -> Result<PathBuf> {
    match std::env::var_os("LAB_AGENT") {
        Some(ready) => Ok(std::path::absolute(ready)?),
        None => build_agent_for(Arch::NATIVE),
    }
}

pub fn build_agent_for(arch: Arch) -> Result<PathBuf> {
    let shell = shell()?;
    let triple = format!("{}-unknown-linux-gnu", arch.machine());
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    if arch != Arch::NATIVE {
        let gnu = format!("{}-linux-gnu", arch.machine());
        install(&[
            &format!("gcc-{}", gnu.replace('_', "-")),
            &format!("libc6-dev-{}-cross", arch.name()),
        ])?;
        flags.push(format!("-Clinker={gnu}-gcc"));
        flags.push(format!("--sysroot={}", sysroot_with(&shell, &triple)?.display()));
    }
    // With an explicit target, the flags spare the build scripts and macros.
    cmd!(shell, "cargo build --release --locked --package foreshock --target {triple}")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .quiet()
        .run()?;
    Ok(target().join(triple).join("release/foreshock"))
}

/// Where the target's standard library is: from rustup, or else from conda-forge.
fn sysroot_with(shell: &Shell, triple: &str) -> Result<PathBuf> {
    let own = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
    if own.join("lib/rustlib").join(triple).exists()
        || cmd!(shell, "rustup target add {triple}").quiet().ignore_stderr().run().is_ok()
    {
        return Ok(own);
    }
    let version = cmd!(shell, "rustc --version").read()?;
    let version = version.split(' ').nth(1).context("rustc names no version")?;
    conda(&format!("rust-std-{triple}-{version}"), &[&format!("rust-std-{triple}={version}")])
}

/// Builds the workloads and the init of a lab guest.
pub fn build_guest() -> Result<PathBuf> {
    let shell = shell()?;
    cmd!(shell, "cargo build --quiet --locked --package xtask --package foreshock-lab --bin guest")
        .quiet()
        .run()?;
    Ok(target().join("debug/guest"))
}

/// The programs that go into a guest.
pub struct Binaries {
    pub agent: PathBuf,
    pub guest: PathBuf,
}
