//! The pods as the kernel sees them, which is the second source beside the API.

use rustc_hash::FxHashMap;

use crate::sample::{Cgroup, Pod, Role, Workload, units::Bytes};

/// The memory that each pod with a cgroup holds, and the cache that it keeps warm.
pub struct Usage<'a>(FxHashMap<(&'a str, &'a str), Bytes>);

impl<'a> Usage<'a> {
    /// `None` if the cgroup tree cannot be read.
    pub fn of(cgroups: &'a [Cgroup]) -> Option<Self> {
        let (mut pods, mut rest) = (FxHashMap::<_, Bytes>::default(), cgroups);
        while let [top @ Cgroup { info, .. }, after @ ..] = rest {
            if info.role != Role::Pod && info.workload.pod.is_none() {
                rest = after;
                continue;
            }
            let below = after.iter().take_while(|cgroup| cgroup.info.depth > info.depth).count();
            let pod;
            (pod, rest) = rest.split_at(1 + below);
            let own = |cgroup: &Cgroup| cgroup.detail.map(|it| it.own.held() + it.own.warm());
            // Until its details have been read, all of its cache counts.
            let used = pod.iter().map(own).sum::<Option<Bytes>>().or(top.usage);
            *pods.entry(key(&info.workload)).or_default() += used.unwrap_or_default();
        }
        cgroups.iter().any(|cgroup| cgroup.usage.is_some()).then_some(Self(pods))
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
