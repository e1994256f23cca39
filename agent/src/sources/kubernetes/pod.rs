//! The few fields of a Pod that the agent reads. All others are skipped as they stream by.

use serde::Deserialize;

use super::{
    quantity::Quantity,
    resources::{Amounts, Phase, Resources},
    watch::Versioned,
};
use crate::sample::{self, ResourceTotals, Spec, units::WallTime};

#[derive(Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    spec: PodSpec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub uid: String,
    namespace: String,
    name: String,
    resource_version: String,
    creation_timestamp: Option<WallTime>,
    owner_references: Vec<Owner>,
    labels: Labels,
    annotations: Annotations,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    name: String,
    #[serde(default)]
    controller: bool,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "pod-template-hash")]
    template_hash: Option<String>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    /// A static pod's UID on the node, under which its Events are found.
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Resources,
    overhead: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Option<Resources>,
    restart_policy: String,
    /// In a status only.
    allocated_resources: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    reason: String,
}

/// What is kept of a pod that has not ended.
#[derive(PartialEq)]
pub struct LivePod {
    pub total: Resources,
    pub is_movable: bool,
    pub facts: sample::Pod,
}

impl Versioned for Pod {
    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Pod {
    pub fn created_at(&self) -> Option<WallTime> {
        self.metadata.creation_timestamp
    }

    /// Why the kubelet refused it, if it did.
    pub fn rejection(&self) -> Option<&str> {
        let Status { phase, reason, message, .. } = &self.status;
        // Old kubelets have no fixed words for it.
        let is_refusal = message.starts_with("Pod was rejected")
            || reason.starts_with("OutOf")
            || ["NodeAffinity", "UnexpectedAdmissionError"].contains(&&**reason);
        (phase == "Failed" && is_refusal).then_some(reason)
    }

    fn controller(&self) -> Option<&Owner> {
        self.metadata.owner_references.iter().find(|owner| owner.controller)
    }

    /// A Deployment names its ReplicaSets after itself, so no request is needed to find it.
    pub fn owner(&self) -> Option<String> {
        let (Owner { kind, name, .. }, namespace) = (self.controller()?, &self.metadata.namespace);
        let hash = self.metadata.labels.template_hash.as_ref().filter(|_| kind == "ReplicaSet");
        Some(match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(deployment) => format!("{namespace}/Deployment/{deployment}"),
            None => format!("{namespace}/{kind}/{name}"),
        })
    }

    pub fn live(&self) -> Option<LivePod> {
        if ["Succeeded", "Failed"].contains(&&*self.status.phase) {
            return None;
        }
        let Self { metadata, spec, .. } = self;
        let first = spec.init_containers.iter().map(|container| {
            (
                if container.restart_policy == "Always" { Phase::Main } else { Phase::Init },
                container,
            )
        });
        let all = first.chain(spec.containers.iter().map(|container| (Phase::Main, container)));
        let all: Vec<_> = all
            .map(|(phase, container)| (phase, &container.name, self.held_by(container)))
            .collect();
        let phases: Vec<_> = all.iter().map(|(phase, _, resources)| (*phase, resources)).collect();
        let total = Resources::of_pod(&phases, &spec.resources, &spec.overhead);

        let limit = |container: &Resources, resource: &str| {
            container.limits.get(resource).or(spec.resources.limits.get(resource))
        };
        let containers = all.iter().map(|(_, name, container)| {
            ((*name).clone(), self.spec(&container.requests, |resource| limit(container, resource)))
        });
        // The sum of some containers' limits does not hold the others back.
        let pod_limit = |resource: &str| {
            let is_held = |&(phase, container): &(Phase, &Resources)| {
                phase == Phase::Init || limit(container, resource).is_some()
            };
            total.limits.get(resource).filter(|_| phases.iter().all(is_held))
        };
        let facts = sample::Pod {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            spec: self.spec(&total.requests, pod_limit),
            containers: containers.take(sample::Pod::MOST_CONTAINERS).collect(),
        };
        let is_bound = metadata.annotations.mirror.is_some()
            || self.controller().is_some_and(|owner| owner.kind == "DaemonSet");
        Some(LivePod { total, is_movable: !is_bound, facts })
    }

    /// During a resize, the larger of the old and the new, unless the new can never fit.
    fn held_by(&self, container: &Container) -> Resources {
        let wanted = container.resources.clone().unwrap_or_default();
        let Status { conditions, init_container_statuses, container_statuses, .. } = &self.status;
        let mut statuses = init_container_statuses.iter().chain(container_statuses);
        let Some(Container { resources: Some(actual), allocated_resources, .. }) =
            statuses.find(|status| status.name == container.name)
        else {
            return wanted;
        };
        let is_infeasible = conditions.iter().any(|condition| {
            condition.r#type == "PodResizePending" && condition.reason == "Infeasible"
        });
        let wanted = if is_infeasible { Resources::default() } else { wanted };
        Resources {
            requests: wanted.requests.at_least(&actual.requests).at_least(allocated_resources),
            limits: wanted.limits.at_least(&actual.limits),
        }
    }

    fn spec(&self, requests: &Amounts, limit: impl Fn(&str) -> Option<Quantity>) -> Spec {
        Spec {
            owner: self.owner(),
            pod_uid: self
                .metadata
                .annotations
                .mirror
                .as_ref()
                .unwrap_or(&self.metadata.uid)
                .clone(),
            memory_request_bytes: requests.get(ResourceTotals::MEMORY).map(Quantity::bytes),
            memory_limit_bytes: limit(ResourceTotals::MEMORY).map(Quantity::bytes),
            cpu_request_cores: requests.get(ResourceTotals::CPU).map(Quantity::value),
            cpu_limit_cores: limit(ResourceTotals::CPU).map(Quantity::value),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::sample::units::Bytes;

    fn live(pod: Value) -> LivePod {
        serde_json::from_value::<Pod>(pod).unwrap().live().unwrap()
    }

    #[test]
    fn a_resize_holds_the_larger_request_unless_it_is_infeasible() {
        for (wanted, reason, held) in
            [("1", "", 2.0), ("3", "Deferred", 3.0), ("3", "Infeasible", 2.0)]
        {
            let app = |cpu| json!([{"name": "app", "resources": {"requests": {"cpu": cpu}}}]);
            let conditions = json!([{"type": "PodResizePending", "reason": reason}]);
            let status = json!({"containerStatuses": app("2"), "conditions": conditions});
            let pod = live(
                json!({"metadata": {}, "spec": {"containers": app(wanted)}, "status": status}),
            );
            assert_eq!(pod.facts.spec.cpu_request_cores, Some(held));
        }
    }

    #[test]
    fn one_container_without_a_limit_leaves_the_pod_without_one() {
        let limits = |resources: Value| {
            let containers =
                json!([{"name": "a", "resources": {"limits": {"memory": "1Mi"}}}, {"name": "b"}]);
            let pod = live(
                json!({"metadata": {}, "spec": {"containers": containers, "resources": resources}}),
            )
            .facts;
            [&pod.spec, &pod.containers[0].1, &pod.containers[1].1]
                .map(|spec| spec.memory_limit_bytes)
        };
        let mib = |mib| Some(Bytes::mib(mib));
        assert_eq!(limits(json!({})), [None, mib(1), None]);
        assert_eq!(limits(json!({"limits": {"memory": "3Mi"}})), [mib(3), mib(1), mib(3)]);
    }
}
