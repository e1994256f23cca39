//! Gives each container's cgroup its request and its owner, which tell how large it may get.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::sample::{Cgroup, Pods, Workload, units::Bytes};

#[derive(Default)]
pub struct Containers {
    /// What the index was made from.
    pods: Arc<Pods>,
    /// By the name of the container as a workload.
    index: FxHashMap<String, (Option<Bytes>, Option<Arc<String>>)>,
}

impl Containers {
    pub fn annotate(&mut self, pods: &Arc<Pods>, cgroups: &mut [Cgroup]) {
        if !Arc::ptr_eq(&self.pods, pods) {
            self.pods = pods.clone();
            self.index.clear();
            for pod in &pods.0 {
                let owner = pod.spec.owner.clone().map(Arc::new);
                for (name, spec) in &pod.containers {
                    let name = Workload::container(&pod.namespace, &pod.name, name).cgroup;
                    self.index.insert(name, (spec.memory_request_bytes, owner.clone()));
                }
            }
        }
        for cgroup in cgroups {
            if let Some(known) = self.index.get(&cgroup.info.workload.cgroup) {
                (cgroup.request, cgroup.owner) = known.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{CgroupInfo, Pod, Spec};

    #[test]
    fn a_container_gets_its_own_request_and_its_pods_owner() {
        let spec = |mib| Spec { memory_request_bytes: Some(Bytes::mib(mib)), ..Spec::default() };
        let pod = Pod {
            namespace: "shop".into(),
            name: "web-1".into(),
            spec: Spec { owner: Some("shop/Deployment/web".into()), ..spec(30) },
            containers: vec![("app".into(), spec(20)), ("proxy".into(), spec(10))],
        };
        let mut cgroups = ["web-1", "web-2"].map(|pod| {
            let workload = Workload::container("shop", pod, "app").into();
            Cgroup {
                info: CgroupInfo { workload, ..CgroupInfo::default() }.into(),
                ..Cgroup::default()
            }
        });
        Containers::default().annotate(&Pods(vec![pod]).into(), &mut cgroups);
        let [known, other] = cgroups.map(|it| (it.request, it.owner));
        assert_eq!(known, (Some(Bytes::mib(20)), Some("shop/Deployment/web".to_owned().into())));
        assert_eq!(other, (None, None));
    }
}
