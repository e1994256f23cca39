//! All that the outputs show, as of one sample. It never changes once it is made.

mod chronicle;
mod disks;
mod exported;
mod growth;
pub mod ledger;
mod marks;
pub mod status;
mod workloads;

use std::{cmp::Reverse, sync::Arc, time::Duration};

pub use chronicle::{CAUSES, Chronicle, Point, Size};
use exported::Exported;
pub use exported::Row;
pub use growth::LEAST_GROWTH;
pub use marks::{Gap, Happened, Mark};
use serde::Serialize;
pub use workloads::Activity;

use crate::{
    detectors::memory::Pool,
    engine::Engine,
    incidents::{Event, Warning},
    recording::{PreviousBoot, RecorderState},
    sample::{Disk, Sample, units::Bytes},
};

/// A sample this old means that the sampler is stuck or dead.
pub const STALE: Duration = Duration::from_secs(15);

/// A workload that is stalled for less of its time is not worth a line.
pub const NOTABLE_STALL: f64 = 0.1;

pub struct Snapshot {
    /// The sample, without its cgroups and with its disks folded to a few.
    pub node: Sample,
    pub warnings: Vec<Warning>,
    pub headroom: Option<Headroom>,
    /// The workloads that have series.
    pub rows: Vec<Row>,
    /// Every workload of interest: those that stall most, then the largest.
    pub busiest: Vec<Activity>,
    pub workload_count: usize,
    pub chronicle: Chronicle,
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

/// Makes snapshots. It remembers the past, and which workloads and disks have series.
pub struct Snapshots {
    /// `None` where nobody scrapes.
    exported: Option<Exported>,
    disks: disks::Folder,
    growers: growth::Growers,
    chronicle: Chronicle,
}

impl Snapshots {
    pub fn new(max_cgroups: usize) -> Self {
        Self { exported: Some(Exported::new(max_cgroups)), ..Self::without_series(Size::AGENT) }
    }

    pub fn without_series(size: Size) -> Self {
        Self {
            exported: None,
            disks: disks::Folder::default(),
            growers: growth::Growers::default(),
            chronicle: Chronicle::new(size),
        }
    }

    /// The next sample does not follow from the last.
    pub fn interrupt(&mut self, gap: Gap) {
        self.chronicle.interrupt(gap);
    }

    /// `engine` has just seen `sample`, and answered with `events`.
    pub fn take(
        &mut self,
        sample: Sample,
        engine: &Engine,
        events: &[Event],
        recorder: Option<RecorderState>,
    ) -> Arc<Snapshot> {
        let mut workloads = workloads::summarise(&engine.history, &mut self.growers);
        let warnings: Vec<_> = engine.tracker.warnings().cloned().collect();
        let rows = self.exported.as_mut().map(|it| it.update(&workloads, &warnings, sample.at));
        let workload_count = workloads.len();
        let nearest = Pool::all(&engine.history).min_by_key(|pool| pool.headroom);
        let headroom = nearest.map(|pool| Headroom {
            expected: pool.headroom,
            best_case: pool.best_case,
            capacity: pool.capacity,
        });
        workloads.retain(|activity| activity.is_listed(&warnings));
        workloads.sort_by_cached_key(|it| Reverse((it.stalled().to_bits(), it.held)));
        workloads.shrink_to_fit();
        self.chronicle.record(&chronicle::Entry {
            sample: &sample,
            headroom,
            workloads: &workloads,
            warnings: &warnings,
            events,
        });

        let disks: Vec<Disk> = self.disks.fold(&sample.disks);
        Arc::new(Snapshot {
            node: Sample { cgroups: Vec::new(), disks, ..sample },
            warnings,
            headroom,
            chronicle: self.chronicle.clone(),
            rows: rows.unwrap_or_default(),
            busiest: workloads,
            recorder,
            workload_count,
        })
    }
}
