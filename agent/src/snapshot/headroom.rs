//! The `memory` of `/status`.

use serde::{Deserialize, Serialize};

use crate::{pools::Level, sample::units::Bytes};

/// Of the pool of memory that has least.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Headroom {
    #[serde(rename = "headroom_bytes")]
    pub expected: Bytes,
    #[serde(rename = "headroom_best_case_bytes")]
    pub best_case: Bytes,
    #[serde(rename = "capacity_bytes")]
    pub capacity: Bytes,
}

impl From<Level<Bytes>> for Headroom {
    fn from(Level { headroom, best_case, capacity, .. }: Level<Bytes>) -> Self {
        Self { expected: headroom, best_case, capacity }
    }
}
