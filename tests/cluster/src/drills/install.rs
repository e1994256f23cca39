//! The other ways to install it, what its pod cannot get at, and what it leaves behind.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use foreshock_lab::{
    scrape,
    wait::{wait_for, wait_until},
};
use serde_json::{Value, json};

use super::agent;
use crate::{
    chart::{self, NAMESPACE},
    control_plane::ControlPlane,
    image,
    node::{self, Node},
};

pub fn run(agent: &Path) -> Result<()> {
    let plane = ControlPlane::start()?.with_controllers()?;
    plane.kubectl(&["apply", "--filename", chart::MANIFEST])?;
    let options = node::Options { agent: Some(agent.to_owned()), ..node::Options::default() };
    let node = Node::join(&plane, "cluster", &options)?;
    let url = node.agent_url(&chart::agent_pod(&plane, "foreshock")?)?;
    agent::check_sources(&url, &[])?;
    let site = hang_kubelet(&node, &url)?;
    println!("the plain manifest runs with every source, and sees the kubelet hang in {site}");
    check_confinement(&plane, &node)?;
    println!("its pod can read no log, no runtime socket and no other process's files");
    plane.kubectl(&["delete", "--filename", chart::MANIFEST])?;

    let pools: [(_, &[_], &[_]); 2] =
        [("old", &["--set=ebpf.enabled=false,preempt=false"], &["ebpf"]), ("new", &[], &[])];
    for (pool, flags, _) in pools {
        chart::install(
            &plane,
            pool,
            &[flags, &[&format!("--set=nodeSelector.pool={pool}")]].concat(),
        )?;
    }
    plane.kubectl(&["taint", "node", node::NAME, "dedicated=database:NoExecute"])?;
    for (pool, _, missing) in pools {
        plane.kubectl(&["label", "--overwrite", "node", node::NAME, &format!("pool={pool}")])?;
        agent::check_sources(&node.agent_url(&chart::agent_pod(&plane, pool)?)?, missing)?;
        agent::check_locked(&node)?;
    }
    println!("two releases serve two pools of tainted nodes, one of them without eBPF");

    plane.helm(&["uninstall", "--namespace", NAMESPACE, "old", "new"])?;
    let leftovers = "! pidof foreshock || exit
        find /var/lib /var/log /run /sys/fs -name '*foreshock*' -prune ! -path '*/containerd/*' -print
        find /var/lib/kubelet/pods -mindepth 1 -maxdepth 1
        find /sys/fs/cgroup -type d -name 'pod*'";
    wait_for("a clean node", || {
        let found = node.run(leftovers)?;
        ensure!(found == "/var/lib/foreshock\n", "it still has {found}");
        Ok(())
    })?;
    ensure!(!node.run("ls /var/lib/foreshock")?.is_empty(), "the recordings are gone");
    println!("uninstalling leaves the recordings on the node, and nothing else");
    Ok(())
}

/// From its own cgroup namespace, the agent must know a daemon's cgroup and name a
/// kernel function. Returns that function.
fn hang_kubelet(node: &Node, url: &str) -> Result<String> {
    const KUBELET: &str = "/system.slice/kubelet.service";
    node.run(&format!(
        "fsfreeze --freeze /volume
        sh -c 'echo 0 >/sys/fs/cgroup{KUBELET}/cgroup.procs; touch /volume/file' <&- >&- 2>&- &"
    ))?;
    let site = wait_for("a critical warning", || {
        let status = scrape::get(&format!("{url}/status"), Duration::from_secs(30))?;
        let warning = &serde_json::from_str::<Value>(&status)?["warnings"][0];
        let victim = &warning["victims"][0];
        ensure!(warning["severity"] == "critical" && victim["cgroup"] == KUBELET, "{warning}");
        Ok(victim["wait_site"].as_str().context("it has no wait site")?.to_owned())
    })?;
    node.run("fsfreeze --unfreeze /volume")?;
    Ok(site)
}

/// Runs a shell in a pod that is the agent's in all but its image.
fn check_confinement(plane: &ControlPlane, node: &Node) -> Result<()> {
    const SCRIPT: &str = "set -ex; cd /host
        refuse() { if \"$@\"; then exit 1; fi; }
        cat proc/meminfo sys/fs/cgroup/cgroup.controllers sys/block/vda/size >/dev/null
        for log in var/log/containers/*.log; do readlink $log; refuse cat $log; done
        for root in proc/[0-9]*/root; do refuse ls $root/var/log; done
        refuse mkdir sys/fs/cgroup/escape
        refuse ls proc/sys/fs/binfmt_misc
        refuse touch proc/sysrq-trigger
        refuse ls /var/run/secrets/kubernetes.io";
    let mut spec = chart::object("DaemonSet", &[])?["spec"]["template"]["spec"].take();
    spec["restartPolicy"] = json!("Never");
    let container = &mut spec["containers"][0];
    container["image"] = json!(image::IDLE);
    container["args"] = json!(["/bin/busybox", "sh", "-c", SCRIPT]);
    let metadata = json!({"name": "shell", "namespace": NAMESPACE});
    plane.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))?;

    let phase =
        || anyhow::Ok(plane.get(&["pod", "shell", "-n", NAMESPACE])?["status"]["phase"].take());
    wait_until("the shell", || Ok(matches!(phase()?.as_str(), Some("Succeeded" | "Failed"))))?;
    ensure!(phase()? == "Succeeded", "{}", node.run("tail /var/log/containers/shell_*")?);
    Ok(())
}
