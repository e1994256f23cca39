//! A QEMU guest, by default with 768 MiB, two CPUs, no swap, and a slow root disk. An initramfs
//! cannot be evicted, so all programs and data live on that disk.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::{
    plan::{Cgroups, Hardware, MIB, Plan, Signal, Volume},
    ports::free_ports,
    process::Running,
    scrape,
    tools::{self, Arch, Binaries},
};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub name: &'static str,
    suite: &'static str,
    package: &'static str,
    arch: Arch,
    pub cgroups: Cgroups,
    /// No PSI and no eBPF, as on CentOS 7.
    pub legacy: bool,
}

pub const REFERENCE: Setup = Setup {
    name: "6.1",
    suite: "bookworm",
    package: "linux-image-cloud-amd64",
    arch: Arch::Amd64,
    cgroups: Cgroups::V2,
    legacy: false,
};

/// The lab's own workloads are not built for it.
pub const ARM64: Setup = Setup {
    name: "arm64",
    package: "linux-image-cloud-arm64:arm64",
    arch: Arch::Arm64,
    ..REFERENCE
};

/// Debian's kernel for real hardware. The cloud kernels are built without zswap.
const GENERIC_KERNEL: &str = "linux-image-amd64";

/// What a scenario may need, and only some set-ups have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    CgroupV2,
    Zswap,
}

pub const SETUPS: [Setup; 6] = [
    REFERENCE,
    Setup { name: "6.12", package: "linux-image-6.12-cloud-amd64", ..REFERENCE },
    Setup { name: "5.10", suite: "bullseye", cgroups: Cgroups::V1, ..REFERENCE },
    Setup { name: "generic", package: GENERIC_KERNEL, ..REFERENCE },
    Setup { name: "hybrid", cgroups: Cgroups::Hybrid, ..REFERENCE },
    Setup { name: "legacy", cgroups: Cgroups::V1, legacy: true, ..REFERENCE },
];

impl Setup {
    pub fn has(self, feature: Feature) -> bool {
        match feature {
            Feature::CgroupV2 => self.cgroups == Cgroups::V2,
            Feature::Zswap => self.package == GENERIC_KERNEL,
        }
    }

    pub fn busybox(self) -> Result<PathBuf> {
        busybox(self.arch)
    }

    pub fn find(name: &str) -> Result<Self> {
        let names = || SETUPS.map(|setup| setup.name).join(", ");
        SETUPS
            .into_iter()
            .find(|setup| setup.name == name)
            .with_context(|| format!("no set-up {name:?}; there are {}", names()))
    }
}

/// A kernel has some of them built in. Which of the first two needs the other
/// differs between kernels, so init goes through the list twice.
const MODULES: &[&str] = &[
    "virtio",
    "virtio_ring",
    "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev",
    "virtio_pci",
    "virtio_blk",
    "crc16",
    "crc32c_generic",
    "mbcache",
    "jbd2",
    "ext4",
    "failover",
    "net_failover",
    "virtio_net",
    "zsmalloc",
    "lzo-rle",
    "lz4_compress",
    "lz4hc_compress",
    "zram",
    "dm-mod",
];

/// Bytes a second.
const DISK_BANDWIDTH: usize = 60 * MIB;

const INIT: &str = "#!/busybox sh
set -e
/busybox mount -t devtmpfs dev /dev
for module in /modules/* /modules/*; do /busybox insmod $module 2>/dev/null || true; done
/busybox ip link set lo up
/busybox ip address add 10.0.2.15/24 dev eth0
/busybox ip link set eth0 up
/busybox mount -t ext4 -o noatime /dev/vda /root
/busybox mount -t ext4 -o noatime /dev/vdb /root/volume
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root ";

/// A kernel and disks, ready to boot.
pub struct Image {
    setup: Setup,
    kernel: PathBuf,
    has_peers: bool,
    starts_at_boot: bool,
    hardware: Hardware,
    /// The files of the disks under the volume.
    volume_disks: Vec<&'static str>,
    folder: tempfile::TempDir,
}

impl Image {
    pub fn build(setup: Setup, binaries: &Binaries, mut plan: Plan) -> Result<Self> {
        plan.cgroups = setup.cgroups;
        plan.agent_flags.extend(setup.legacy.then(|| "--no-ebpf".to_owned()));
        let fill = |shell: &Shell| root_files(shell, binaries, &plan);
        let is_raid = plan.volume == Volume::Raid1;
        let modules: &[_] = if is_raid { &["md-mod", "raid1"] } else { &[] };
        let mut image = Self::assemble(setup, modules, "/bin/guest init", fill)?;
        (image.has_peers, image.hardware) = (plan.peers, plan.hardware);
        image.starts_at_boot = plan.starts_at_boot;
        if is_raid {
            let (shell, folder) = (tools::shell()?, image.folder.path());
            cmd!(shell, "cp --sparse=always {folder}/volume.img {folder}/mirror.img")
                .quiet()
                .run()?;
            image.volume_disks.push("mirror.img");
        }
        Ok(image)
    }

    /// An image that loads more `modules` and runs `init`. `fill` gets a shell whose
    /// folder becomes the root disk.
    pub fn assemble(
        setup: Setup,
        modules: &[&str],
        init: &str,
        fill: impl FnOnce(&Shell) -> Result<()>,
    ) -> Result<Self> {
        let qemu = if setup.arch == Arch::Arm64 { "qemu-system-arm" } else { "qemu-system-x86" };
        tools::install(&[qemu, "e2fsprogs", "xz-utils"])?;
        let shell = tools::shell()?;
        let package = tools::unpack(setup.suite, setup.package)?;
        let kernel = cmd!(shell, "find {package}/boot -name vmlinuz-*").read()?.into();
        let folder = tempfile::tempdir()?;
        shell.change_dir(folder.path());
        initramfs(&shell, setup, &package, &[MODULES, modules].concat(), init)?;

        let inside = shell.push_dir(shell.create_dir("root")?);
        for folder in ["bin", "data", "dev", "proc", "run", "sys", "volume", "var/log/containers"] {
            shell.create_dir(folder)?;
        }
        fill(&shell)?;
        drop(inside);
        let ext4 =
            ["-q", "-t", "ext4", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"];
        cmd!(shell, "mke2fs {ext4...} -d root root.img 4G").read()?;
        cmd!(shell, "mke2fs {ext4...} volume.img 2G").read()?;
        shell.remove_path("root")?;
        Ok(Self {
            setup,
            kernel,
            has_peers: false,
            starts_at_boot: false,
            hardware: Hardware::default(),
            volume_disks: vec!["volume.img"],
            folder,
        })
    }

    /// The guest's console and recording are kept under `name` in `target/lab`.
    pub fn boot(&self, name: &str) -> Result<Guest> {
        self.boot_with(name, self.hardware.memory_mib, "")
    }

    /// `forwards` are more options for QEMU's user network, each after a comma.
    pub fn boot_with(&self, name: &str, memory_mib: usize, forwards: &str) -> Result<Guest> {
        let console = &tools::target().join(format!("lab/{name}.log"));
        let [port, exporter_port] = free_ports()?;
        let psi = if self.setup.legacy { "psi=0" } else { "psi=1" };
        let (board, serial): (&[&str], _) = match self.setup.arch {
            Arch::Amd64 => (&[], "ttyS0"),
            Arch::Arm64 => (&["-machine", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
        };
        let mut qemu = Command::new(format!("qemu-system-{}", self.setup.arch.machine()))
            .current_dir(self.folder.path())
            .args(board)
            .args(["-accel", "tcg", "-m", &memory_mib.to_string(), "-smp", "2"])
            .args(["-nodefaults", "-no-reboot"])
            .args(["-display", "none", "-serial", "stdio", "-initrd", "initramfs", "-kernel"])
            .arg(&self.kernel)
            .args(["-append", &format!("console={serial} loglevel=2 panic=-1 no_timer_check delayacct {psi}")])
            .args(self.drive_options())
            .args(self.numa_options(memory_mib))
            .args([
                "-netdev",
                &format!("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:9747,hostfwd=tcp:127.0.0.1:{exporter_port}-:9100{forwards}"),
            ])
            .args(["-device", "virtio-net-pci,netdev=net,romfile="])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start QEMU")?;

        std::fs::create_dir_all(console.parent().context("the console needs a folder")?)?;
        let mut log = File::create(console)?;
        let lines = BufReader::new(qemu.stdout.take().context("QEMU has no console")?).split(b'\n');
        let (sender, signals) = mpsc::channel();
        let booted = Instant::now();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                let _ = writeln!(log, "{:7.2} {}", booted.elapsed().as_secs_f64(), line.trim_end());
                if let Some(signal) = Signal::parse(&line) {
                    let _ = sender.send((Instant::now(), signal));
                }
            }
        });
        Ok(Guest {
            qemu: Running(qemu),
            signals,
            url: format!("http://127.0.0.1:{port}"),
            exporter_url: self.has_peers.then(|| format!("http://127.0.0.1:{exporter_port}")),
            starts_at_boot: self.starts_at_boot,
            console: console.to_owned(),
        })
    }

    fn drive_options(&self) -> impl Iterator<Item = String> {
        let Hardware { root_iops, root_write_mib, volume_iops, .. } = self.hardware;
        let volume = self.volume_disks.iter().map(move |&file| (file, volume_iops, None));
        let disks = [("root.img", root_iops, root_write_mib)].into_iter().chain(volume);
        disks.flat_map(|(file, iops, write_mib)| {
            let bandwidth = match write_mib.map(|mib| (mib * MIB as f64) as usize) {
                Some(write) => format!("bps-read={DISK_BANDWIDTH},throttling.bps-write={write}"),
                None => format!("bps-total={DISK_BANDWIDTH}"),
            };
            let limits = format!("throttling.iops-total={iops},throttling.{bandwidth}");
            ["-drive".to_owned(), format!("file={file},format=raw,if=virtio,cache=unsafe,{limits}")]
        })
    }

    fn numa_options(&self, memory_mib: usize) -> impl Iterator<Item = String> {
        (0..2).filter(|_| self.hardware.numa).flat_map(move |node| {
            [
                "-object".to_owned(),
                format!("memory-backend-ram,id=memory{node},size={}M", memory_mib / 2),
                "-numa".to_owned(),
                format!("node,nodeid={node},cpus={node},memdev=memory{node}"),
            ]
        })
    }
}

fn busybox(arch: Arch) -> Result<PathBuf> {
    Ok(tools::unpack("bookworm", &format!("busybox-static:{}", arch.name()))?.join("bin/busybox"))
}

fn initramfs(
    shell: &Shell,
    setup: Setup,
    kernel_package: &Path,
    modules: &[&str],
    init: &str,
) -> Result<()> {
    let _inside = shell.push_dir(shell.create_dir("initramfs.d")?);
    for folder in ["dev", "root", "modules"] {
        shell.create_dir(folder)?;
    }
    shell.copy_file(setup.busybox()?, "busybox")?;
    shell.write_file("init", format!("{INIT}{init}\n"))?;
    cmd!(shell, "chmod +x init").quiet().run()?;
    for (order, module) in modules.iter().enumerate() {
        let file = cmd!(shell, "find {kernel_package} -name {module}.ko*").read()?;
        if !file.is_empty() {
            // With --force, xz copies a file that is not compressed.
            let code = cmd!(shell, "xz --decompress --stdout --force {file}").output()?.stdout;
            shell.write_file(format!("modules/{order:02}-{module}.ko"), code)?;
        }
    }
    let (busybox, files) = (busybox(Arch::NATIVE)?, cmd!(shell, "find .").read()?);
    let archive = cmd!(shell, "{busybox} cpio -o -H newc").stdin(files).output()?.stdout;
    Ok(shell.write_file("../initramfs", archive)?)
}

fn root_files(shell: &Shell, binaries: &Binaries, plan: &Plan) -> Result<()> {
    copy_program(shell, &binaries.agent, "bin/foreshock")?;
    for package in ["earlyoom", "prometheus-node-exporter"].into_iter().filter(|_| plan.peers) {
        let binary = tools::unpack("bookworm", package)?.join("usr/bin").join(package);
        copy_program(shell, &binary, &format!("bin/{package}"))?;
    }
    copy_workloads(shell, &binaries.guest, plan)
}

/// Copies the `guest` binary, and the files that the plan's actors need.
pub fn copy_workloads(shell: &Shell, guest: &Path, plan: &Plan) -> Result<()> {
    copy_program(shell, guest, "bin/guest")?;
    for actor in plan.actors.iter().filter(|actor| actor.hot_mib > 0) {
        // Blocks of zeros would become holes, which cost no IO to read.
        shell.write_file(actor.hot_file(), vec![1; actor.hot_mib * MIB])?;
    }
    shell.write_file("data/probe", vec![1; MIB])?;
    Ok(shell.write_file("plan.json", serde_json::to_vec(plan)?)?)
}

/// Copies a program and its libraries, if it has any, into the shell's folder.
pub fn copy_program(shell: &Shell, binary: &Path, to: &str) -> Result<()> {
    cmd!(shell, "install -D {binary} {to}").quiet().run()?;
    let libraries = cmd!(shell, "ldd {binary}").ignore_status().ignore_stderr().read()?;
    for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        cmd!(shell, "install -D /{library} {library}").quiet().run()?;
    }
    Ok(())
}

/// Dropping it kills QEMU, as a hard reset would.
pub struct Guest {
    qemu: Running,
    signals: Receiver<(Instant, Signal)>,
    /// The agent's address.
    pub url: String,
    pub exporter_url: Option<String>,
    pub starts_at_boot: bool,
    console: PathBuf,
}

impl Guest {
    /// Brings the recording out, and returns what `replay --json` makes of it.
    pub fn replay(&self, binaries: &Binaries) -> Result<serde_json::Value> {
        let (shell, agent, file) =
            (tools::shell()?, &binaries.agent, self.console.with_extension("foreshock"));
        shell.write_file(
            &file,
            scrape::get_bytes(&format!("{}/recording", self.url), Duration::from_secs(120))?,
        )?;
        Ok(serde_json::from_str(&cmd!(shell, "{agent} replay --json {file}").read()?)?)
    }

    /// Any line on its console makes the guest end the scenario's trouble.
    pub fn remove_cause(&self) -> Result<()> {
        Ok(self.qemu.0.stdin.as_ref().context("QEMU has no console")?.write_all(b"\n")?)
    }

    /// The next signal and when it came, or `None` if there is none in time.
    pub fn signal(&self, within: Duration) -> Result<Option<(Instant, Signal)>> {
        let console = self.console.display();
        match self.signals.recv_timeout(within) {
            Ok((_, Signal::Failed(cause))) => bail!("the guest failed: {cause} (see {console})"),
            Ok(signal) => Ok(Some(signal)),
            Err(mpsc::RecvTimeoutError::Timeout) => Ok(None),
            Err(mpsc::RecvTimeoutError::Disconnected) => bail!("the guest died (see {console})"),
        }
    }
}
