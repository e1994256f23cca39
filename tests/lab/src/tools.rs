//! Fetches what the tests need from Debian's archive, and builds what they run.
//!
//! Kernels and servers are unpacked into a cache folder, never installed, so no
//! service starts on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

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
/// kernel's metapackage it unpacks the kernel.
pub fn unpack(suite: &str, package: &str) -> Result<PathBuf> {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let root = cache()?.join(suite).join(package);
    if root.exists() {
        return Ok(root);
    }
    eprintln!("fetching {package} from Debian {suite}");
    let shell = shell()?;
    let options = &apt_options(&shell, suite)?;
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
fn apt_options(shell: &Shell, suite: &str) -> Result<Vec<String>> {
    let state = cache()?.join(suite).join("apt");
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
    ];
    let options: Vec<_> = options.iter().map(|option| format!("-o{option}")).collect();
    shell.cmd("apt-get").arg("-qq").args(&options).arg("update").read()?;
    Ok(options)
}

/// Builds the agent as users do, and returns the binary.
pub fn build_agent() -> Result<PathBuf> {
    let shell = shell()?;
    cmd!(shell, "cargo build --release --locked --package foreshock").quiet().run()?;
    Ok(target().join("release/foreshock"))
}

/// The programs that go into a guest.
pub struct Binaries {
    pub agent: PathBuf,
    pub guest: PathBuf,
}
