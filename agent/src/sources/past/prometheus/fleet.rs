//! Finds the nodes, and the series of each. cAdvisor's carry the node's name, and node_exporter's
//! usually only an address.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use anyhow::{Context, Result};

use crate::sources::prometheus::{Client, Labels, Matchers};

/// Anonymous memory, which only its owner can give back. The working set adds the active cache,
/// which grows with any reading of files, so it only stands in where the first is not kept.
pub const HELD: [&str; 2] = ["container_memory_rss", "container_memory_working_set_bytes"];

/// kube-prometheus-stack sets the first. The example configuration of Prometheus sets the others.
const NODE_LABELS: [&str; 3] = ["node", "kubernetes_io_hostname", "instance"];

pub const MEM_TOTAL: &str = "node_memory_MemTotal_bytes";

pub struct Fleet {
    /// One of [`HELD`].
    pub held: &'static str,
    /// The label that names the node on cAdvisor's series.
    pub node_label: &'static str,
    pub nodes: Vec<String>,
}

/// Leaves out the sums that cAdvisor gives for each pod, and the pods' sandboxes.
pub fn containers(scope: &Matchers) -> Matchers {
    scope.unequal("container", "").unequal("container", "POD").unequal("pod", "")
}

impl Fleet {
    /// `None` if no container's memory is stored for these times.
    pub fn find(
        client: &Client,
        scope: &Matchers,
        times: &RangeInclusive<f64>,
    ) -> Result<Option<Self>> {
        for (held, node_label) in
            HELD.into_iter().flat_map(|it| NODE_LABELS.map(|label| (it, label)))
        {
            let matchers = containers(scope).named(held);
            let mut nodes = client.label_values(node_label, &matchers, times.clone())?;
            nodes.sort();
            if !nodes.is_empty() {
                return Ok(Some(Self { held, node_label, nodes }));
            }
        }
        Ok(None)
    }
}

/// For each node, the `instance` of its node_exporters.
pub fn exporters(
    client: &Client,
    scope: &Matchers,
    nodes: &[String],
    times: &RangeInclusive<f64>,
) -> Result<Vec<BTreeSet<String>>> {
    let list = |matchers: Matchers| client.series(&matchers, times.clone());
    let exporters = list(scope.named(MEM_TOTAL))?;
    let (unames, infos) =
        (list(scope.named("node_uname_info"))?, list(scope.named("kube_node_info"))?);
    let pods: BTreeSet<_> =
        exporters.iter().map(|it| it.get("pod")).filter(|it| !it.is_empty()).collect();
    let mut pod_infos = Vec::new();
    for pods in Vec::from_iter(pods).chunks(super::containers::PODS_IN_A_QUERY) {
        pod_infos.extend(list(scope.named("kube_pod_info").any_of("pod", pods))?);
    }
    // The first way of joining that knows a node is taken for it. An address comes late, since a
    // later node may have the same.
    let ways = [
        instances(&exporters, |it| vec![it.get("node")]),
        instances(&exporters, |it| joined(&pod_infos, "pod", it.get("pod"), "node")),
        instances(&exporters, |it| joined(&unames, "instance", it.get("instance"), "nodename")),
        instances(&exporters, |it| joined(&infos, "internal_ip", host(it.get("instance")), "node")),
        instances(&exporters, |it| vec![host(it.get("instance"))]),
    ];
    let of = |node: &String| ways.iter().find_map(|way| way.get(host(node))).cloned();
    Ok(nodes.iter().map(|node| of(node).unwrap_or_default()).collect())
}

/// By the name of the node.
fn instances<'a>(
    exporters: &'a [Labels],
    nodes_of: impl Fn(&'a Labels) -> Vec<&'a str>,
) -> BTreeMap<&'a str, BTreeSet<String>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for exporter in exporters {
        for node in nodes_of(exporter) {
            found.entry(node).or_default().insert(exporter.get("instance").to_owned());
        }
    }
    found
}

/// The label `wanted` of those series whose `label` has this value.
fn joined<'a>(series: &'a [Labels], label: &str, value: &str, wanted: &str) -> Vec<&'a str> {
    series.iter().filter(|it| it.get(label) == value).map(|it| it.get(wanted)).collect()
}

/// Without its port.
fn host(address: &str) -> &str {
    let split = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    split.map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

/// Fails for a name that the server does not know.
pub fn choose(known: Vec<String>, wanted: &[String]) -> Result<Vec<String>> {
    for node in wanted {
        known.iter().find(|it| *it == node).with_context(|| {
            let some = known.iter().take(3).map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("it has no node {node:?}; its {} include {some}", known.len())
        })?;
    }
    Ok(known.into_iter().filter(|node| wanted.is_empty() || wanted.contains(node)).collect())
}
