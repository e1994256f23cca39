//! The pods as the kernel sees them, which is the second source beside the API.

use rustc_hash::FxHashMap;

use crate::{
    sample::{Cgroup, Pod, Role, Workload},
    units::Bytes,
};

/// The memory that each pod with a cgroup holds, and the cache that it keeps warm.
pub struct Usage<'a>(FxHashMap<(&'a str, &'a str), Bytes>);

impl<'a> Usage<'a> {
    /// `None` if the cgroup tree cannot be read.
    pub fn of(cgroups: &'a [Cgroup]) -> Option<Self> {
        let (mut pods, mut current) = (FxHashMap::<_, Bytes>::default(), None);
        for Cgroup { place, detail, .. } in cgroups {
            current = current.filter(|&(depth, _)| place.depth > depth).or_else(|| {
                let is_pod = place.role == Role::Pod || place.workload.pod.is_some();
                is_pod.then(|| (place.depth, key(&place.workload)))
            });
            if let Some((_, pod)) = current {
                let own = detail.map(|detail| detail.own).unwrap_or_default();
                *pods.entry(pod).or_default() += own.held() + own.warm();
            }
        }
        (cgroups.len() > 1).then_some(Self(pods))
    }

    pub fn pods(&self) -> usize {
        self.0.len()
    }

    pub fn memory(&self) -> Bytes {
        self.0.values().copied().sum()
    }

    /// What the pods would add by growing to `promise`. `None` if the kernel has pods
    /// and none has a name, so that none can be matched.
    pub fn unused(&self, pods: &[Pod], promise: impl Fn(&Pod) -> Option<Bytes>) -> Option<Bytes> {
        let used = |pod: &Pod| self.0.get(&(&*pod.namespace, &*pod.name)).copied();
        let unused = |pod| promise(pod).unwrap_or_default() - used(pod).unwrap_or_default();
        let has_names =
            self.0.is_empty() || self.0.keys().any(|(namespace, _)| !namespace.is_empty());
        has_names.then(|| pods.iter().map(unused).sum())
    }
}

fn key(workload: &Workload) -> (&str, &str) {
    let names = workload.namespace.as_deref().zip(workload.pod.as_deref());
    names.unwrap_or(("", &workload.cgroup))
}
