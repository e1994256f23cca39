//! The few fields of the Node that the agent reads.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    resources::Amounts,
    watch::{Change, Store, Versioned},
};
use crate::sample::{Cordon, units::WallTime};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Metadata,
    spec: NodeSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    managed_fields: Vec<Managed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed {
    manager: Option<String>,
    time: Option<WallTime>,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default, rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Default, Deserialize)]
struct SpecFields {
    #[serde(rename = "f:unschedulable")]
    unschedulable: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Taint {
    key: String,
    time_added: Option<WallTime>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Amounts,
}

impl Versioned for Node {
    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Node {
    fn cordon(&self) -> Option<Cordon> {
        let managers = self.metadata.managed_fields.iter();
        let manager = managers
            .filter(|managed| managed.fields_v1.spec.unschedulable.is_some())
            .min_by_key(|managed| managed.time);
        // A manager's time moves whenever it changes any field. The taint's does not.
        let taint =
            self.spec.taints.iter().find(|taint| taint.key == "node.kubernetes.io/unschedulable");
        let times =
            [manager.and_then(|managed| managed.time), taint.and_then(|taint| taint.time_added)];
        self.spec.unschedulable.then(|| Cordon {
            manager: manager.and_then(|managed| managed.manager.clone()),
            since: times.into_iter().flatten().min(),
        })
    }
}

#[derive(Default)]
pub struct NodeStore {
    /// `None` while there is no such Node.
    pub allocatable: Option<Amounts>,
    pub cordon: Option<Cordon>,
}

impl Store for NodeStore {
    type Object = Node;

    fn apply(&mut self, change: Change, node: Node) {
        *self = match change {
            Change::Deleted => Self::default(),
            _ => Self { cordon: node.cordon(), allocatable: Some(node.status.allocatable) },
        };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_change_by_the_same_manager_does_not_move_the_cordons_time() {
        let managed = |manager, field: &str, time| json!({"manager": manager, "time": time, "fieldsV1": {"f:spec": {field: {}}}});
        let node = json!({
            "metadata": {"managedFields": [
                managed("controller", "f:taints", "1970-01-01T00:01:00Z"),
                managed("handler", "f:unschedulable", "1970-01-01T05:00:00Z"),
            ]},
            "spec": {"unschedulable": true, "taints": [{"key": "node.kubernetes.io/unschedulable", "timeAdded": "1970-01-01T00:01:00Z"}]},
        });
        let cordon = serde_json::from_value::<Node>(node).unwrap().cordon();
        assert_eq!(
            cordon,
            Some(Cordon { manager: Some("handler".into()), since: Some(WallTime(60)) })
        );
    }
}
