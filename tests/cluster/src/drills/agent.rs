//! What must hold of an installed agent.

use anyhow::{Context, Result, ensure};
use foreshock_lab::{scrape::Metrics, wait::wait_for};

use crate::{
    control_plane::ControlPlane,
    node::{self, Node},
    prometheus::Prometheus,
    workloads,
};

/// Every source but `missing` works.
pub fn check_sources(url: &str, missing: &[&str]) -> Result<()> {
    wait_for("the agent's sources", || {
        let metrics = Metrics::of(url)?;
        let sources = metrics.series().filter_map(|(series, value)| {
            Some((
                series.strip_prefix("foreshock_source_up{source=\"")?.strip_suffix("\"}")?,
                value,
            ))
        });
        let down: Vec<_> = sources.filter(|(_, up)| *up == 0.0).map(|(name, _)| name).collect();
        ensure!(down == missing, "these are down: {down:?}");
        metrics.sum("source_up", &[("source", "ebpf")]).map(drop).context("it lists no sources")
    })
}

/// Returns how many KiB are resident.
pub fn check_locked(node: &Node) -> Result<u64> {
    let memory = node.run("cat /proc/$(pidof foreshock)/smaps")?;
    let (mut resident, mut unlocked, mut mapping) = (0, 0, 0);
    for line in memory.lines() {
        if let Some(kib) = line.strip_prefix("Rss:") {
            mapping = kib.trim_end_matches("kB").trim().parse()?;
            resident += mapping;
        } else if line.starts_with("VmFlags:") && !line.contains(" lo") {
            unlocked += mapping;
        }
    }
    // The kernel's own pages, such as the vDSO, cannot be locked.
    ensure!(resident > 0 && unlocked <= 64, "{unlocked} of {resident} KiB are not locked");
    Ok(resident)
}

/// Prometheus holds each pod under the names that the API has for it, and the scrape
/// has put the agent's pod on no other series.
pub fn check_names(plane: &ControlPlane, prometheus: &Prometheus) -> Result<()> {
    for (pod, class) in workloads::pods() {
        let (cgroup, namespace) = (workloads::label(&pod), workloads::NAMESPACE);
        let series = format!(
            r#"foreshock_cgroup_memory_held_bytes{{cgroup="{cgroup}", namespace="{namespace}",
                pod="{pod}", container="app", node="{}"}}"#,
            node::NAME
        );
        wait_for(&series, || prometheus.query(&series)?.pop().context("it has no such series"))?;
        let status = &plane.get(&["pod", &pod])?["status"];
        ensure!(status["qosClass"] == class, "{pod} is not {class}: {status}");
    }
    let mislabelled = prometheus.query(
        r#"{job="foreshock", namespace="foreshock", cgroup!~"foreshock/.+"}
            or {job="foreshock", exported_namespace!=""}"#,
    )?;
    ensure!(mislabelled.is_empty(), "the scrape has mislabelled {mislabelled:?}");
    Ok(())
}
