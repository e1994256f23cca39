//! Builds the probes. The object is checked in, so that building the agent needs
//! nothing but stable Rust.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use foreshock_lab::tools;
use xshell::{Shell, cmd};

const OBJECT: &str = "agent/src/sources/ebpf/probes.o";

/// Other versions give other bytes.
const RUST: &str = "1.100.1";
const LINKER: &str = "0.13.0";

pub fn build(check: bool) -> Result<()> {
    let shell = tools::shell()?;
    if !cmd!(shell, "rustc --version").read()?.starts_with(&format!("rustc {RUST} ")) {
        cmd!(shell, "rustup toolchain install {RUST} --profile minimal --component clippy")
            .run()
            .with_context(|| format!("the probes are built with Rust {RUST}"))?;
        shell.set_var("RUSTUP_TOOLCHAIN", RUST);
    }
    let (linker, sources) = (linker(&shell)?, rust_sources(&shell)?);
    let flags =
        ["--cfg=bpf_target_arch=\"x86_64\"".to_owned(), format!("-Clinker={}", linker.display())];
    let cargo = |verb: &str| {
        cmd!(
            shell,
            "cargo {verb} --locked --package foreshock-ebpf --features probes --profile probes"
        )
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // Cargo's only way to take the library's source from outside the toolchain.
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &sources)
    };
    cargo("build").run()?;

    let built = shell.read_binary_file(tools::target().join("bpfel-unknown-none/probes/probes"))?;
    if check {
        ensure!(
            built == shell.read_binary_file(OBJECT)?,
            "{OBJECT} differs from its source; run `cargo xtask ebpf`"
        );
        // The workspace's own lint run cannot build for this target.
        return Ok(cargo("clippy").args(["--", "-D", "warnings"]).run()?);
    }
    Ok(shell.write_file(OBJECT, built)?)
}

/// Builds bpf-linker against the toolchain's own LLVM, which is the one that can read the
/// compiler's bitcode.
fn linker(shell: &Shell) -> Result<PathBuf> {
    let root = tools::cache()?.join(format!("bpf-linker-{LINKER}-rust-{RUST}"));
    let linker = root.join("bin/bpf-linker");
    if !linker.exists() {
        let is_llvm = |file: &PathBuf| file.to_string_lossy().contains("/libLLVM.so.");
        let libraries = shell.read_dir(sysroot(shell)?.join("lib"))?;
        let llvm = libraries.into_iter().find(is_llvm).context("the toolchain has no libLLVM")?;
        // The build links to the plain name, and the program then loads the versioned one.
        let links = shell.create_dir(root.join("lib"))?;
        cmd!(shell, "ln --symbolic --force {llvm} {links}").run()?;
        cmd!(shell, "ln --symbolic --force {llvm} {links}/libLLVM.so").run()?;
        cmd!(shell, "cargo install bpf-linker --version {LINKER} --locked --root {root}")
            .env("LLVM_PREFIX", &root)
            .run()?;
    }
    Ok(linker)
}

fn sysroot(shell: &Shell) -> Result<PathBuf> {
    Ok(cmd!(shell, "rustc --print sysroot").read()?.into())
}

/// The standard library's source: from rustup, or else from conda-forge.
fn rust_sources(shell: &Shell) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let own = sysroot(shell)?.join(LIBRARY);
    let prefix = tools::cache()?.join(format!("rust-src-{RUST}"));
    let fetched = prefix.join(LIBRARY);
    if !own.exists()
        && !fetched.exists()
        && cmd!(shell, "rustup component add rust-src").ignore_stderr().run().is_err()
    {
        cmd!(shell, "micromamba create --quiet --yes --no-deps --channel conda-forge --prefix {prefix} rust-src={RUST}")
            .run()
            .context("neither rustup nor micromamba could fetch rust-src")?;
    }
    Ok(if own.exists() { own } else { fetched })
}
