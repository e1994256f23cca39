//! The node condition. It exists only while it is true, so a healthy fleet causes no
//! writes and an uninstall leaves nothing behind.

use anyhow::{Context, Result};
use serde_json::json;

use super::{message, reason};
use crate::{
    detectors::{Kind, Severity},
    incidents::Warning,
    sources::kubernetes::Api,
};

/// The chart's admission policy has the same name.
const TYPE: &str = "ForeshockCritical";

/// Stuck tasks do not count: one dead file server must not get a fleet drained.
pub fn cause(warnings: &[Warning]) -> Option<&Warning> {
    warnings.iter().find(|Warning { finding, .. }| {
        finding.severity == Severity::Critical && finding.kind != Kind::TasksStuck
    })
}

pub fn write(api: &Api, cause: Option<&Warning>) -> Result<()> {
    let condition = match cause {
        Some(warning) => json!({
            "type": TYPE,
            "status": "True",
            "reason": reason(warning.finding.kind),
            "message": message(warning),
            "lastTransitionTime": warning.since,
            "lastHeartbeatTime": warning.since,
        }),
        None => json!({"type": TYPE, "$patch": "delete"}),
    };
    let path = format!("/api/v1/nodes/{}/status", api.node);
    api.patch(&path, &json!({"status": {"conditions": [condition]}}))
        .context("cannot write the node condition")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::incidents::example;

    #[test]
    fn only_a_critical_that_a_drain_can_cure_sets_it() {
        let warnings = [
            example(Kind::TasksStuck, Severity::Critical, "/a"),
            example(Kind::MemoryExhaustion, Severity::Warning, "/b"),
            example(Kind::IoSaturation, Severity::Critical, "/c"),
        ];
        assert_eq!(cause(&warnings[..2]), None);
        assert_eq!(cause(&warnings), Some(&warnings[2]));
    }
}
