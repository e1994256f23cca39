//! A page's rows: what each container held, with its limit, its request and its owner.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;

use super::page::Page;
use crate::{
    sample::{Workload, units::Bytes},
    sources::{
        past::entry::{Entry, Row, Subject},
        prometheus::{Labels, Matchers},
    },
};

/// Keeps a pattern of names to some tens of kilobytes.
pub const PODS_IN_A_QUERY: usize = 500;

/// kube-state-metrics is scraped at other moments than the kubelet, and perhaps less often.
const SPEC_LASTS: Duration = Duration::from_secs(300);

/// cAdvisor gives an absent limit as zero or, on cgroup v1, as nearly 2^63.
const LIMITS: std::ops::Range<f64> = 1.0..1e18;

/// The letters of a `pod-template-hash`.
const HASH_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

/// `on_node` selects the node's containers on cAdvisor's series, and `scope` the cluster.
pub fn rows(page: &Page, scope: &Matchers, on_node: &Matchers, held: &str) -> Result<Vec<Entry>> {
    let mut containers = page.samples(&on_node.named(held), key)?;
    containers.retain(|(_, points)| !points.is_empty());
    if containers.is_empty() {
        return Ok(Vec::new());
    }
    let mut specs = Specs::default();
    let limits = page.highest(&on_node.named("container_spec_memory_limit_bytes"), SPEC_LASTS)?;
    specs.limits.extend(amounts(limits));
    let pods: BTreeSet<_> = containers.iter().map(|(labels, _)| labels.get("pod")).collect();
    for pods in Vec::from_iter(pods).chunks(PODS_IN_A_QUERY) {
        specs.read(page, &scope.any_of("pod", pods))?;
    }
    let rows = containers.iter().flat_map(|(labels, points)| {
        let workload = workload(labels);
        let limit = specs.limits.get(&workload).copied();
        let subject = Arc::new(Subject {
            key: key(labels),
            is_one_run: !labels.get("id").is_empty(),
            request: specs.requests.get(&workload).copied(),
            owner: specs.owners.get(&pod(labels)).cloned(),
            workload: workload.into(),
        });
        points.iter().map(move |&(time, held)| {
            Entry::Row(Row { time, subject: subject.clone(), held: Bytes(held as u64), limit })
        })
    });
    Ok(rows.collect())
}

/// `id` is the cgroup's path, which is new after each restart.
fn key(labels: &Labels) -> u64 {
    let mut hasher = DefaultHasher::new();
    ["namespace", "pod", "container", "id"].map(|label| labels.get(label)).hash(&mut hasher);
    hasher.finish()
}

fn workload(labels: &Labels) -> Workload {
    Workload::container(labels.get("namespace"), labels.get("pod"), labels.get("container"))
}

fn pod(labels: &Labels) -> [String; 2] {
    ["namespace", "pod"].map(|label| labels.get(label).to_owned())
}

#[derive(Default)]
struct Specs {
    limits: BTreeMap<Workload, Bytes>,
    requests: BTreeMap<Workload, Bytes>,
    owners: BTreeMap<[String; 2], Arc<String>>,
}

impl Specs {
    fn read(&mut self, page: &Page, pods: &Matchers) -> Result<()> {
        let memory =
            |metric| page.highest(&pods.named(metric).equal("resource", "memory"), SPEC_LASTS);
        self.limits.extend(amounts(memory("kube_pod_container_resource_limits")?));
        self.requests.extend(amounts(memory("kube_pod_container_resource_requests")?));
        let controllers = pods.named("kube_pod_owner").unequal("owner_is_controller", "false");
        for (labels, _) in page.highest(&controllers, SPEC_LASTS)? {
            self.owners.extend(owner(&labels).map(|owner| (pod(&labels), owner.into())));
        }
        Ok(())
    }
}

fn amounts(series: Vec<(Labels, f64)>) -> impl Iterator<Item = (Workload, Bytes)> {
    let known = series.into_iter().filter(|(_, bytes)| LIMITS.contains(bytes));
    known.map(|(labels, bytes)| (workload(&labels), Bytes(bytes as u64)))
}

/// A Deployment names its ReplicaSets after itself, with the hash of the pod's template.
fn owner(labels: &Labels) -> Option<String> {
    let [namespace, kind, name] =
        ["namespace", "owner_kind", "owner_name"].map(|it| labels.get(it));
    let is_hash = |hash: &str| hash.chars().all(|letter| HASH_LETTERS.contains(letter));
    match name.rsplit_once('-').filter(|(_, hash)| kind == "ReplicaSet" && is_hash(hash)) {
        _ if ["", "<none>"].contains(&kind) => None,
        Some((deployment, _)) => Some(format!("{namespace}/Deployment/{deployment}")),
        None => Some(format!("{namespace}/{kind}/{name}")),
    }
}
