//! All that the outputs show, as of one sample. Its size is bounded.

mod disks;
mod exported;
mod workloads;

use std::sync::Arc;

use exported::Exported;
pub use exported::Row;
use serde::Serialize;
pub use workloads::Activity;

use crate::{
    detectors::memory::Pool,
    engine::Engine,
    incidents::Warning,
    recording::{PreviousBoot, RecorderState},
    sample::{Disk, Sample},
    units::Bytes,
};

/// How many workloads `/status` lists.
const LISTED: usize = 20;

pub struct Snapshot {
    /// The sample, without its cgroups and with its disks folded to a few.
    pub node: Sample,
    pub warnings: Vec<Warning>,
    pub headroom: Option<Headroom>,
    /// The workloads that have series.
    pub rows: Vec<Row>,
    /// The workloads that stall most, then the largest.
    pub busiest: Vec<Activity>,
    pub workload_count: usize,
    /// `None` if the agent does not record.
    pub recorder: Option<RecorderState>,
}

/// The distance to the nearest cliff.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Headroom {
    #[serde(rename = "headroom_bytes")]
    pub expected: Bytes,
    #[serde(rename = "headroom_best_case_bytes")]
    pub best_case: Bytes,
    #[serde(rename = "capacity_bytes")]
    pub capacity: Bytes,
}

impl Snapshot {
    pub fn previous_boot(&self) -> Option<&PreviousBoot> {
        self.recorder.as_ref()?.previous_boot.as_ref()
    }
}

/// Makes snapshots. It remembers which workloads and disks have series.
pub struct Snapshots {
    exported: Exported,
    disks: disks::Folder,
}

impl Snapshots {
    pub fn new(max_cgroups: usize) -> Self {
        Self { exported: Exported::new(max_cgroups), disks: disks::Folder::default() }
    }

    /// `engine` has just seen `sample`.
    pub fn take(
        &mut self,
        sample: Sample,
        engine: &Engine,
        recorder: Option<RecorderState>,
    ) -> Arc<Snapshot> {
        let mut workloads = workloads::summarise(&engine.history);
        let warnings: Vec<_> = engine.tracker.warnings().cloned().collect();
        let rows = self.exported.update(&workloads, &warnings, sample.at);
        let workload_count = workloads.len();
        workloads.retain(|activity| !activity.is_minor || activity.interest > 0.0);
        workloads.sort_by(|a, b| b.stalled().total_cmp(&a.stalled()).then(b.held.cmp(&a.held)));
        workloads.truncate(LISTED);
        workloads.shrink_to_fit();

        let nearest = Pool::all(&engine.history).min_by_key(|pool| pool.headroom);
        let disks: Vec<Disk> = self.disks.fold(&sample.disks);
        Arc::new(Snapshot {
            node: Sample { cgroups: Vec::new(), disks, ..sample },
            warnings,
            headroom: nearest.map(|pool| Headroom {
                expected: pool.headroom,
                best_case: pool.best_case,
                capacity: pool.capacity,
            }),
            rows,
            busiest: workloads,
            recorder,
            workload_count,
        })
    }
}
