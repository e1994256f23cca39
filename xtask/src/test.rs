//! `cargo xtask test`: the tests that plain `cargo test` has to leave out as well.

use anyhow::Result;
use foreshock_lab::tools;
use xshell::cmd;

pub fn run() -> Result<()> {
    crate::ebpf::build(true)?;
    let shell = tools::shell()?;
    let test = || cmd!(shell, "cargo test --locked --workspace");
    test().run()?;
    test().args(["--test", "blackbox", "--", "--ignored"]).run()?;

    // This machine's kernel gets the binary that `cargo install` makes of the last
    // commit, from outside the checkout.
    let installed = tempfile::tempdir()?;
    let (root, source, target) = (installed.path(), tools::workspace(), tools::target());
    let outside = shell.push_dir(root);
    cmd!(shell, "cargo install --quiet --locked --git file://{source} foreshock --root {root} --target-dir {target}").run()?;
    drop(outside);
    // Only the test's own binary runs as root, not cargo.
    let runner = if tools::is_root() { "env" } else { "sudo --preserve-env=INSTALLED_FORESHOCK" };
    test()
        .args([
            "--config",
            &format!("target.'cfg(all())'.runner='{runner}'"),
            "--test",
            "kernel",
            "--",
            "--ignored",
        ])
        .env("INSTALLED_FORESHOCK", root.join("bin/foreshock"))
        .run()?;

    // A guest needs both cores to keep its time.
    Ok(test()
        .args(["--test", "guests", "--", "--ignored", "--test-threads=1", "--nocapture"])
        .run()?)
}
