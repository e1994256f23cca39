//! The node as the API server sees it.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

use super::Workload;
use crate::sample::units::{Bytes, WallTime};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Kubernetes {
    /// `None` once the API server has been silent for minutes.
    #[n(0)]
    pub allocations: Option<Allocations>,
    /// The pods that have not ended, as last heard. A recording keeps only the culprits.
    #[cbor(n(1), with = "crate::sample::cbor::arc")]
    pub pods: Arc<Pods>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Allocations {
    #[cbor(n(0), decode_with = "crate::sample::cbor::few")]
    pub lines: Vec<ResourceTotals>,
    /// What the pods would add to their memory use by reaching their requests.
    #[n(1)]
    pub unused_requests: Option<Bytes>,
    /// The same for their limits. A pod without one counts with its request.
    #[n(2)]
    pub unused_limits: Option<Bytes>,
    #[n(3)]
    pub pods_without_memory_limit: usize,
    /// Those that a drain would evict: all but static pods and a DaemonSet's.
    #[n(4)]
    pub movable_pods: usize,
    #[n(5)]
    pub cordon: Option<Cordon>,
    #[cbor(n(6), decode_with = "crate::sample::cbor::few")]
    pub rejections: Vec<Rejection>,
}

/// One resource, in its own unit: cores, bytes or pieces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[cbor(map)]
pub struct ResourceTotals {
    #[n(0)]
    pub resource: String,
    #[n(1)]
    pub allocatable: f64,
    /// For `pods`, how many the API server counts.
    #[n(2)]
    pub requests: f64,
    #[n(3)]
    pub limits: Option<f64>,
    /// By the kernel.
    #[n(4)]
    pub used: Option<f64>,
}

impl ResourceTotals {
    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const PODS: &str = "pods";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[cbor(map)]
pub struct Cordon {
    /// The field manager that set `spec.unschedulable`.
    #[n(0)]
    pub manager: Option<String>,
    #[n(1)]
    pub since: Option<WallTime>,
}

/// Pods that the kubelet refused to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[cbor(map)]
pub struct Rejection {
    #[n(0)]
    pub reason: String,
    #[n(1)]
    pub owner: Option<String>,
    /// In the last ten minutes.
    #[n(2)]
    pub recent: u32,
    /// Those that are still in the API, of any age.
    #[n(3)]
    pub remaining: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Pods(#[cbor(n(0), decode_with = "crate::sample::cbor::few")] pub Vec<Pod>);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
pub struct Pod {
    #[n(0)]
    pub namespace: String,
    #[n(1)]
    pub name: String,
    /// Of the pod as a whole.
    #[n(2)]
    pub spec: Spec,
    #[cbor(n(3), decode_with = "crate::sample::cbor::few")]
    pub containers: Vec<(String, Spec)>,
}

impl Pod {
    /// The longest list that a recording takes.
    pub const MOST_CONTAINERS: usize = 256;

    pub fn holds(&self, workload: &Workload) -> bool {
        workload.pod.as_ref() == Some(&self.name)
            && workload.namespace.as_ref() == Some(&self.namespace)
    }
}

impl Kubernetes {
    pub fn spec_of(&self, workload: &Workload) -> Option<&Spec> {
        let pod = self.pods.0.iter().find(|pod| pod.holds(workload))?;
        let mut containers = pod.containers.iter();
        let container = containers.find(|(name, _)| workload.container.as_ref() == Some(name));
        Some(container.map_or(&pod.spec, |(_, spec)| spec))
    }
}

/// Who owns a container or a pod, and what it was promised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[cbor(map)]
pub struct Spec {
    /// Such as `shop/Deployment/web`.
    #[n(0)]
    pub owner: Option<String>,
    #[n(1)]
    pub pod_uid: String,
    #[n(2)]
    pub memory_request_bytes: Option<Bytes>,
    #[n(3)]
    pub memory_limit_bytes: Option<Bytes>,
    #[n(4)]
    pub cpu_request_cores: Option<f64>,
    #[n(5)]
    pub cpu_limit_cores: Option<f64>,
}
