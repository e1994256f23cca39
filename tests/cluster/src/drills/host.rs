//! An unpacked package on a host without Kubernetes.

use std::path::Path;

use anyhow::{Result, ensure};
use foreshock_lab::{
    machine::{self, Image, Setup},
    scrape::Metrics,
    wait::wait_for,
};
use xshell::{Shell, cmd};

use super::agent;

const INIT: &str = "/bin/busybox sh /init.sh";

/// Gives the probes something to count.
const PRELUDE: &str = "set -e
export PATH=/bin
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
while sleep 1; do dd if=/dev/vdb of=/dev/null bs=4096 count=50 iflag=direct status=none; done &
";

/// Boots this machine's systemd, with the package's unit and little else.
pub fn run_under_systemd(package: &Path) -> Result<()> {
    run(
        machine::REFERENCE,
        package,
        "exec /lib/systemd/systemd --log-target=console --unit=foreshock.service",
        |shell| {
            machine::copy_program(shell, "/lib/systemd/systemd".as_ref(), "lib/systemd/systemd")?;
            cmd!(shell, "mkdir --parents tmp var/tmp var/lib").read()?;
            cmd!(shell, "install -Dm644 -t etc/systemd/system {package}/foreshock.service")
                .read()?;
            for target in ["sysinit", "basic"] {
                shell.write_file(format!("etc/systemd/system/{target}.target"), "[Unit]\n")?;
            }
            shell
                .write_file("etc/systemd/system.conf", "[Manager]\nDefaultStandardOutput=null\n")?;
            Ok(shell.write_file("etc/default/foreshock", "FORESHOCK_LISTEN=:9747\n")?)
        },
    )
}

pub fn run_on_arm64(package: &Path) -> Result<()> {
    let script = "mount -t sysfs sysfs /sys
        mount -t cgroup2 cgroup /sys/fs/cgroup
        echo +io +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
        /usr/local/bin/foreshock run --listen :9747 --record-dir /data";
    run(machine::ARM64, package, script, |_| Ok(()))
}

fn run(
    setup: Setup,
    package: &Path,
    script: &str,
    add: impl Fn(&Shell) -> Result<()>,
) -> Result<()> {
    let image = Image::assemble(setup, &[], INIT, |shell| {
        shell.copy_file(setup.busybox()?, "bin/busybox")?;
        cmd!(shell, "install -D -t usr/local/bin {package}/foreshock").read()?;
        shell.write_file("init.sh", format!("{PRELUDE}{script}\n"))?;
        add(shell)
    })?;
    let guest = image.boot(&format!("package-{}", setup.name))?;
    agent::check_sources(&guest.url, &[])?;
    wait_for("the probes to count", || {
        let metrics = Metrics::of(&guest.url)?;
        let requests = metrics.sum("cgroup_block_io_requests_total", &[]);
        let waited = metrics.sum("cgroup_dstate_seconds_total", &[("cause", "io")]);
        ensure!(
            requests >= Some(200.0) && waited > Some(0.0),
            "{requests:?} requests, {waited:?} s"
        );
        Ok(())
    })
}
