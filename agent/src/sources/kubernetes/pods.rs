//! The node's pods. One that has ended is not kept, since there can be thousands.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use super::{
    pod::{LivePod, Pod},
    rejections::Rejections,
    resources::Resources,
    watch::{Change, Store},
};
use crate::sample::{Pods, units::WallTime};

#[derive(Default)]
pub struct PodStore {
    /// By UID.
    live: BTreeMap<String, LivePod>,
    pub rejections: Rejections,
    /// `None` when `live` has changed.
    totals: Option<Totals>,
}

#[derive(Default)]
pub struct Totals {
    pub resources: Resources,
    pub movable: usize,
    pub pods: Arc<Pods>,
}

impl Store for PodStore {
    type Object = Pod;

    fn apply(&mut self, change: Change, pod: Pod) {
        let before = self.live.remove(&pod.metadata.uid);
        let was_live = before.is_some();
        let after = pod.live().filter(|_| change != Change::Deleted);
        if before != after {
            self.totals = None;
        }
        self.live.extend(after.map(|live| (pod.metadata.uid.clone(), live)));

        let Some(reason) = pod.rejection() else { return };
        let now = WallTime::from(SystemTime::now());
        if change == Change::Listed {
            self.rejections.add(reason, pod.owner(), pod.created_at().unwrap_or_default(), now);
        } else if was_live || change == Change::Added {
            self.rejections.add(reason, pod.owner(), now, now);
        }
        if change == Change::Deleted {
            self.rejections.remove(reason, pod.owner());
        }
    }
}

impl PodStore {
    pub fn totals(&mut self) -> &Totals {
        let live = || self.live.values();
        self.totals.get_or_insert_with(|| Totals {
            resources: live().fold(Resources::default(), |sum, pod| Resources {
                requests: sum.requests.plus(&pod.total.requests),
                limits: sum.limits.plus(&pod.total.limits),
            }),
            movable: live().filter(|pod| pod.is_movable).count(),
            pods: Arc::new(Pods(live().map(|pod| pod.facts.clone()).collect())),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rejected_pod_counts_once_and_frees_its_request() {
        let mut store = PodStore::default();
        let mut step = |change, phase: &str| {
            let status = json!({"phase": phase, "reason": "OutOfcpu"});
            let pod = json!({"metadata": {"uid": "1"}, "spec": {}, "status": status});
            store.apply(change, serde_json::from_value(pod).unwrap());
            let rejected = store.rejections.list(SystemTime::now().into()).pop();
            (store.totals().pods.0.len(), rejected.map(|pods| (pods.recent, pods.remaining)))
        };
        assert_eq!(step(Change::Added, "Pending"), (1, None));
        assert_eq!(step(Change::Modified, "Failed"), (0, Some((1, 1))));
        assert_eq!(step(Change::Modified, "Failed"), (0, Some((1, 1))));
        assert_eq!(step(Change::Deleted, "Failed"), (0, Some((1, 0))));
    }
}
