//! A guest with a kubelet and containerd, which joins the control plane.
//!
//! The pods' bridge includes the guest's network card, so they are on QEMU's own
//! network and no relay runs on the node that is to stall.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{
    machine::{self, Guest, Image},
    plan::Plan,
    ports::free_ports,
    tools::{self, Arch},
    wait::{Fatal, wait_for},
};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{
    control_plane::{self, ControlPlane, SERVICE_ADDRESS},
    image, programs,
};

pub const NAME: &str = "worker-1";

/// At this address, a guest reaches those of this machine's loopback ports that
/// [`Options::host_ports`] lists, and nothing else.
pub const HOST_ADDRESS: &str = "10.0.2.4";

/// The last part of a pod's address, as in `cni.conflist`.
const PODS: RangeInclusive<u8> = 100..=163;

const MEMORY_MIB: usize = 1024;

#[derive(Default)]
pub struct Options {
    /// Becomes the image [`image::AGENT`] on the node.
    pub agent: Option<PathBuf>,
    pub host_ports: Vec<u16>,
    /// The lab's workloads, for `/bin/guest actor INDEX`.
    pub plan: Option<Plan>,
    /// The kubelet serves cAdvisor's series, and node_exporter runs. Both cost the guest memory.
    pub has_exporters: bool,
}

/// Dropping it kills QEMU, as a hard reset would.
pub struct Node {
    pub guest: Guest,
    /// Port 9747 of the pod 10.0.2.N is this port of 127.0.2.N.
    pub pod_port: u16,
    pub shell_port: u16,
    /// With [`Options::has_exporters`]: the kubelet's read-only port, and node_exporter's.
    pub exporter_ports: [u16; 2],
    _image: Image,
}

impl Node {
    /// Returns once the node is Ready. Its console is kept as `name` in `target/lab`.
    pub fn join(plane: &ControlPlane, name: &str, options: &Options) -> Result<Self> {
        let modules = ["overlay", "veth", "llc", "stp", "bridge"];
        let fill = |shell: &Shell| root_files(shell, plane, options);
        let image =
            Image::assemble(machine::REFERENCE, &modules, "/bin/busybox sh /init.sh", fill)?;

        let [pod_port, shell_port, kubelet_port, exporter_port] = free_ports()?;
        let busybox = machine::REFERENCE.busybox()?;
        let out = |from: String, port: u16| {
            format!(",guestfwd=tcp:{from}-cmd:{} nc 127.0.0.1 {port}", busybox.display())
        };
        let mut forwards = format!(",hostfwd=tcp:127.0.0.1:{shell_port}-:23");
        forwards += &format!(",hostfwd=tcp:127.0.0.1:{kubelet_port}-:10255");
        forwards += &format!(",hostfwd=tcp:127.0.0.1:{exporter_port}-:9100");
        forwards += &out(format!("{SERVICE_ADDRESS}:443"), plane.port);
        forwards.extend(
            options.host_ports.iter().map(|&port| out(format!("{HOST_ADDRESS}:{port}"), port)),
        );
        forwards.extend(
            PODS.map(|pod| format!(",hostfwd=tcp:127.0.2.{pod}:{pod_port}-10.0.2.{pod}:9747")),
        );

        let guest = image.boot_with(name, MEMORY_MIB, &forwards)?;
        let is_ready = ["wait", "--for=condition=Ready", "--timeout=20s", "node", NAME];
        wait_for("the node", || plane.kubectl(&is_ready))?;
        let exporter_ports = [kubelet_port, exporter_port];
        Ok(Self { guest, pod_port, shell_port, exporter_ports, _image: image })
    }

    /// Runs a script in the guest as root, and returns what it printed.
    pub fn run(&self, script: &str) -> Result<String> {
        const SUCCESS: &str = "the script succeeded\n";
        let mut shell = TcpStream::connect(("127.0.0.1", self.shell_port))?;
        write!(shell, "exec 2>&1; printf +; set -e\n{script}\nprintf '{SUCCESS}'\n")?;
        shell.shutdown(Shutdown::Write)?;
        shell.set_read_timeout(Some(Duration::from_secs(45)))?;
        shell.read_exact(&mut [0]).context(Fatal("the guest does not answer"))?;
        shell.set_read_timeout(Some(Duration::from_secs(120)))?;
        let mut output = String::new();
        shell.read_to_string(&mut output).with_context(|| format!("`{script}` hangs"))?;
        let printed = output.strip_suffix(SUCCESS);
        Ok(printed.with_context(|| format!("`{script}` failed in the guest: {output}"))?.to_owned())
    }

    /// Where this machine reaches the agent in a pod, given as the API shows it.
    pub fn agent_url(&self, pod: &Value) -> Result<String> {
        let address = pod["status"]["podIP"].as_str().context("the pod has no address")?;
        ensure!(address.starts_with("10.0.2."), "{address} is not on this node");
        Ok(format!("http://{}:{}", address.replacen("10", "127", 1), self.pod_port))
    }
}

fn root_files(shell: &Shell, plane: &ControlPlane, options: &Options) -> Result<()> {
    let mut programs = vec![
        (machine::REFERENCE.busybox()?, "bin/busybox".to_owned()),
        (programs::kubernetes("kubelet")?, "usr/bin/kubelet".to_owned()),
        // The kubelet needs more than busybox's.
        ("/usr/bin/mount".into(), "usr/bin/mount".to_owned()),
    ];
    for (package, files) in [
        (
            "containerd",
            &["usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr"][..],
        ),
        ("runc", &["usr/sbin/runc"]),
        (
            "containernetworking-plugins",
            &["usr/lib/cni/bridge", "usr/lib/cni/host-local", "usr/lib/cni/loopback"],
        ),
    ] {
        for &file in files {
            programs.push((programs::debian(package, file)?, file.to_owned()));
        }
    }
    programs.iter().try_for_each(|(binary, to)| machine::copy_program(shell, binary, to))?;
    if let Some(plan) = &options.plan {
        machine::copy_workloads(shell, &tools::build_guest()?, plan)?;
    }

    let own = tools::workspace().join("tests/cluster/node");
    let ca_file = plane.ca_file();
    cmd!(shell, "install -D {own}/init.sh init.sh").read()?;
    cmd!(shell, "install -D --target-directory etc/cni {own}/cni.conflist").read()?;
    cmd!(
        shell,
        "install --target-directory etc {own}/containerd.toml {own}/kubelet.yaml {ca_file}"
    )
    .read()?;
    if options.has_exporters {
        let exporter = "usr/bin/prometheus-node-exporter";
        machine::copy_program(
            shell,
            &programs::debian("prometheus-node-exporter", exporter)?,
            exporter,
        )?;
        let config = shell.read_file("etc/kubelet.yaml")? + "readOnlyPort: 10255\n";
        shell.write_file("etc/kubelet.yaml", config)?;
    }
    let (url, ca_file) = (format!("https://{SERVICE_ADDRESS}"), Path::new("/etc/apiserver.crt"));
    shell.write_file(
        "etc/kubeconfig",
        control_plane::kubeconfig(&url, ca_file, &plane.node_token),
    )?;
    shell.write_file("etc/hostname", NAME)?;

    let images = shell.create_dir("images")?;
    image::idle(&images.join("idle.tar"))?;
    options
        .agent
        .iter()
        .try_for_each(|agent| image::agent(agent, Arch::Amd64, &images.join("agent.tar")))
}
