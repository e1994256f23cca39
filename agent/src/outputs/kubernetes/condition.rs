//! The node condition. It exists only while it is true, so a healthy fleet causes no
//! writes, and an uninstall leaves nothing on its nodes.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    fields::{message, reason},
    pace::Pace,
};
use crate::{
    runtime::remote::Health,
    snapshot::{Identity, Warning},
    sources::kubernetes::Api,
};

/// The chart's admission policy has the same name.
const TYPE: &str = "ForeshockCritical";

pub struct Condition {
    /// The cause that it names, if any. `None` while that is not known: at the start, and
    /// after a write that may or may not have arrived.
    written: Option<Option<Identity>>,
    pace: Pace,
}

impl Condition {
    pub fn new() -> Self {
        Self { written: None, pace: Pace::new(Instant::now()) }
    }

    pub fn update(&mut self, api: &Api, cause: Option<&Warning>, health: &Health) {
        let wanted = Some(cause.map(Warning::identity));
        if self.written != wanted
            && let Some(outcome) = self.pace.attempt(Instant::now(), || write(api, cause))
        {
            self.written = wanted.filter(|_| outcome.is_ok());
            health.report("condition", outcome.err());
        }
    }

    pub fn clear(&self, api: &Api) {
        if self.written != Some(None)
            && let Err(error) = write(api, None)
        {
            tracing::warn!(problem = format!("{error:#}"), "the node condition may be left set");
        }
    }
}

fn write(api: &Api, cause: Option<&Warning>) -> Result<()> {
    let condition = match cause {
        Some(warning) => json!({
            "type": TYPE,
            "status": "True",
            "reason": reason(warning),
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
