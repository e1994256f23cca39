//! This node and its pods, from two watches on the API server. Detection works without them.
//!
//! The client is the one that pushes alerts. A program that only watches with the kube
//! crate takes 6.6 MiB, and all code is locked in memory, with or without `--kubernetes`.

mod api;
mod containers;
mod node;
mod pod;
mod pods;
mod quantity;
mod rejections;
mod resources;
mod usage;
mod watch;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
pub use api::{Api, LONGEST_PAUSE, Options, Refusal, first_pause};
use containers::Containers;
use node::NodeStore;
use pods::{PodStore, Totals};
use quantity::Quantity;
use resources::Amounts;
use usage::Usage;
use watch::{Store, Watch, Watched};

use crate::{
    runtime::{remote::Health, threads},
    sample::{Allocations, Cgroup, Kubernetes, Pod, ResourceTotals, Sample, Source},
};

/// How long the node's requests and limits are still shown after a watch has begun to fail. It is
/// a guess, meant to outlast a restart of the API server.
const STALE: Duration = Duration::from_secs(300);

/// How many resources are listed, CPU, memory and pods first. Each adds series to the metrics.
const MOST_LINES: usize = 8;

pub struct Watcher {
    name: String,
    node: Arc<Mutex<Watched<NodeStore>>>,
    pods: Arc<Mutex<Watched<PodStore>>>,
    last: Option<Kubernetes>,
    containers: Containers,
    pub health: Health,
}

impl Watcher {
    pub fn start(api: &Api) -> Result<Self> {
        fn watch<S: Store>(
            api: &Api,
            health: &Health,
            resource: &'static str,
            field: &'static str,
        ) -> Result<Arc<Mutex<Watched<S>>>> {
            let (api, health, watched) = (api.clone(), health.clone(), Arc::default());
            let watch = Watch::<S> { api, resource, field, watched: Arc::clone(&watched), health };
            threads::spawn(resource, || watch.run()).map(|()| watched)
        }
        let health = Health::new(Source::Kubernetes);
        Ok(Self {
            name: api.node.clone(),
            node: watch(api, &health, "nodes", "metadata.name")?,
            pods: watch(api, &health, "pods", "spec.nodeName")?,
            last: None,
            containers: Containers::default(),
            health,
        })
    }

    /// Adds what the last `read` knew of the containers.
    pub fn annotate(&mut self, cgroups: &mut [Cgroup]) {
        if let Some(last) = &self.last {
            self.containers.annotate(&last.pods, cgroups);
        }
    }

    /// `sample` holds what the kernel says. If a watch has the lock, the last result is returned.
    pub fn read(&mut self, sample: &Sample) -> Option<Kubernetes> {
        if let (Ok(node), Ok(mut pods)) = (self.node.try_lock(), self.pods.try_lock()) {
            let failing_since = [node.failing_since, pods.failing_since].into_iter().flatten();
            let is_fresh = failing_since.min().is_none_or(|since| since.elapsed() < STALE);
            let (node, pods) = (node.store.as_ref()?, pods.store.as_mut()?);
            let missing = node.allocatable.is_none().then(|| {
                anyhow::anyhow!(
                    "there is no Node {}; give --node-name as `kubectl get nodes` shows it",
                    self.name
                )
            });
            self.health.report("name", missing);

            let rejections = pods.rejections.list(sample.wall);
            let totals = pods.totals();
            let allocations =
                node.allocatable.as_ref().filter(|_| is_fresh).map(|allocatable| Allocations {
                    cordon: node.cordon.clone(),
                    rejections,
                    ..allocations_of(allocatable, totals, sample)
                });
            self.last = Some(Kubernetes { allocations, pods: totals.pods.clone() });
        }
        self.last.clone()
    }
}

fn allocations_of(allocatable: &Amounts, totals: &Totals, sample: &Sample) -> Allocations {
    let (pods, usage) = (&totals.pods.0, Usage::of(&sample.cgroups));
    let usage = usage.as_ref();
    let line = |resource: &str| {
        let amount = |amounts: &Amounts| amounts.get(resource).map_or(0.0, Quantity::value);
        let is_pods = resource == ResourceTotals::PODS;
        Some(ResourceTotals {
            resource: resource.to_owned(),
            allocatable: allocatable.get(resource)?.value(),
            requests: if is_pods { pods.len() as f64 } else { amount(&totals.resources.requests) },
            limits: (!is_pods).then(|| amount(&totals.resources.limits)),
            used: match resource {
                ResourceTotals::CPU => {
                    sample.busy_cpus.map(|cpus| crate::sample::units::two_decimals(cpus.into()))
                }
                ResourceTotals::MEMORY => usage.map(|usage| usage.memory().0 as f64),
                ResourceTotals::PODS => usage.map(|usage| usage.pods() as f64),
                _ => None,
            },
        })
    };
    let first = [ResourceTotals::CPU, ResourceTotals::MEMORY, ResourceTotals::PODS];
    let rest =
        allocatable.0.keys().map(String::as_str).filter(|resource| !first.contains(resource));
    let request = |pod: &Pod| pod.spec.memory_request_bytes;
    let limit = |pod: &Pod| pod.spec.memory_limit_bytes;
    Allocations {
        lines: first.into_iter().chain(rest).filter_map(line).take(MOST_LINES).collect(),
        unused_requests: usage.and_then(|usage| usage.unused(pods, request)),
        unused_limits: usage
            .and_then(|usage| usage.unused(pods, |pod| limit(pod).or(request(pod)))),
        pods_without_memory_limit: pods.iter().filter(|pod| limit(pod).is_none()).count(),
        movable_pods: totals.movable,
        ..Allocations::default()
    }
}
