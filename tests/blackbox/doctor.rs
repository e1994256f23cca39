//! `doctor`, on hand-made hosts on this machine's kernel and in a guest.

use std::{fs, os::unix::fs::PermissionsExt, process::Command, time::Duration};

use foreshock_lab::{
    catalogue,
    machine::{Image, Setup},
    plan::{Actor, Plan, Signal, Work},
    tools::{self, Binaries},
};
use serde_json::Value;

use crate::{
    FORESHOCK,
    command::{foreshock, outcome},
    host::Host,
};

struct Diagnosis(Value);

impl Diagnosis {
    fn of(command: &mut Command) -> Self {
        let (code, json) = outcome(command.args(["doctor", "--json"]));
        assert_eq!(code, 0);
        Self(serde_json::from_str(&json).unwrap())
    }

    fn of_host(host: &Host) -> Self {
        Self::of(
            foreshock(&[]).env("FORESHOCK_NO_EBPF", "1").env("FORESHOCK_HOST_ROOT", host.path("")),
        )
    }

    /// Its state, cause and fix as one text. Empty if there is no such entry.
    fn says(&self, name: &str) -> String {
        let lists = ["sources", "detectors", "risks"].map(|list| self.0[list].as_array());
        let entry = lists.into_iter().flatten().flatten().find(|entry| entry["name"] == name);
        entry.map(|it| format!("{} {} {}", it["state"], it["cause"], it["fix"])).unwrap_or_default()
    }

    #[track_caller]
    fn expect(&self, name: &str, words: &[&str]) {
        let said = self.says(name);
        assert!(words.iter().all(|word| said.contains(word)), "{name}: {said}");
    }
}

#[test]
fn each_missing_source_has_its_fix_and_its_effect_on_the_detectors() {
    let host = Host::v1();
    host.add_pod("web", 1, 100);
    host.write("proc/sys/kernel/pid_max", "32768\n");
    fs::remove_dir_all(host.path("var/log")).unwrap();
    let diagnosis = Diagnosis::of_host(&host);
    diagnosis.expect("psi", &["missing", "psi=1"]);
    diagnosis.expect("names", &["missing", "mount the host's /var/log/containers"]);
    diagnosis.expect("ebpf", &["missing", "leave out --no-ebpf"]);
    diagnosis.expect("paging", &["reduced", "refaults"]);
    diagnosis.expect("memory_exhaustion", &["working"]);
    diagnosis.expect("pid_exhaustion", &["working"]);
    diagnosis.expect("io_saturation", &["reduced", "ebpf"]);

    fs::remove_dir_all(host.path("sys/fs")).unwrap();
    let diagnosis = Diagnosis::of_host(&host);
    diagnosis.expect("cgroups", &["missing", "mount the host's cgroup tree"]);
    diagnosis.expect("memory_thrash", &["missing", "cgroups"]);
    diagnosis.expect("memory_exhaustion", &["reduced", "names no culprit"]);
    diagnosis.expect("names", &["missing", "cgroup tree"]);
    assert_eq!(diagnosis.0["risks"], Value::Null);
}

#[test]
fn the_risks_go_once_their_fixes_are_applied() {
    let host = Host::v2();
    let (open, limited) = (host.add_pod("open", 1, 300), host.add_pod("limited", 2, 300));
    host.write(host.cgroup(&limited).with_file_name("memory.max"), format!("{}\n", 512 << 20));
    let diagnosis = Diagnosis::of_host(&host);
    diagnosis.expect("no_memory_limit", &["1 workload ", "shop/open/app (300 MiB)"]);
    // The host has 1000 MiB in use and 200 MiB mapped, and the pods hold 600.
    diagnosis.expect("nothing_reserved", &["Nothing is held back", "uses 600 MiB", "960Mi"]);

    host.write(host.cgroup(open).join("memory.max"), format!("{}\n", 512 << 20));
    host.write(host.cgroup("kubepods/memory.max"), format!("{}\n", 8092u64 << 20));
    let diagnosis = Diagnosis::of_host(&host);
    diagnosis.expect("nothing_reserved", &["Only 100 MiB is held back"]);
    host.write(host.cgroup("kubepods/memory.max"), format!("{}\n", (8192u64 - 960) << 20));
    assert_eq!(Diagnosis::of_host(&host).0["risks"], Value::Array(Vec::new()));
}

#[test]
#[ignore = "needs root; run `cargo xtask test`"]
fn on_this_kernel_root_has_every_detector_and_a_user_is_told_the_capabilities() {
    let (shell, folder) = (tools::shell().unwrap(), tempfile::tempdir().unwrap());
    let root = Diagnosis::of(&mut tools::as_root(&shell, FORESHOCK).into());
    for detector in root.0["detectors"].as_array().unwrap() {
        assert_eq!(detector["state"], "working", "{detector}");
    }
    root.expect("locked_memory", &["working"]);

    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    // Copied by another process: a child forked here could hold the copy open for writing.
    assert!(Command::new("cp").arg(FORESHOCK).arg(folder.path()).status().unwrap().success());
    let nobody = ["--memlock=65536", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
    let command =
        tools::as_root(&shell, "prlimit").args(nobody).arg(folder.path().join("foreshock"));
    let user = Diagnosis::of(&mut command.into());
    user.expect("ebpf", &["missing", "CAP_BPF and CAP_PERFMON"]);
    user.expect("locked_memory", &["missing", "CAP_IPC_LOCK"]);
    user.expect("wait_sites", &["missing", "CAP_SYS_PTRACE"]);
    user.expect("memory_exhaustion", &["working"]);
    user.expect("tasks_stuck", &["reduced"]);
}

#[test]
#[ignore = "needs QEMU; run `cargo xtask test`"]
fn in_the_legacy_guest_every_detector_runs_and_each_loss_has_its_fix() {
    let binaries =
        Binaries { agent: tools::build_agent().unwrap(), guest: tools::build_guest().unwrap() };
    let pods = [
        Actor::pod("open", Work::Serve).heap(40),
        Actor::pod("limited", Work::Serve).heap(50).limit(100),
    ];
    let plan = Plan { doctor: true, ..catalogue::node(pods) };
    let image = Image::build(Setup::find("legacy").unwrap(), &binaries, plan).unwrap();
    let guest = image.boot("doctor").unwrap();
    let json = (0..1000).find_map(|_| match guest.signal(Duration::from_secs(120)).unwrap() {
        Some((_, Signal::Doctor(json))) => Some(json),
        other => other.map(|_| None).expect("the guest has gone quiet"),
    });
    let diagnosis = Diagnosis(serde_json::from_str(&json.unwrap()).unwrap());

    diagnosis.expect("psi", &["missing", "psi=1"]);
    diagnosis.expect("ebpf", &["missing", "--no-ebpf"]);
    for name in [
        "cgroups",
        "names",
        "threads",
        "wait_sites",
        "locked_memory",
        "memory_exhaustion",
        "tasks_stuck",
    ] {
        diagnosis.expect(name, &["working"]);
    }
    diagnosis.expect("memory_thrash", &["reduced"]);
    assert!(diagnosis.0["detectors"].as_array().unwrap().iter().all(|it| it["state"] != "missing"));
    diagnosis.expect("no_memory_limit", &["The largest: lab/open/app"]);
    diagnosis.expect("nothing_reserved", &["Nothing is held back", "systemReserved"]);
}
