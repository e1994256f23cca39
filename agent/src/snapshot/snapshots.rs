//! All that the outputs show, as of one sample. A snapshot never changes once it is made.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{
    disks::DiskSeries,
    exported::{Exported, Row},
    growth::GrowthRates,
    headroom::Headroom,
    ledger::Ledger,
    marks::Gap,
    timeline::{Entry, Size, Timeline},
    warning::{Event, PreviousBoot, Warning},
    workloads::{self, Activity},
};
use crate::{
    engine::Engine,
    incidents,
    sample::{Sample, units::Bytes},
};

/// A sample this old means that the sampler is stuck or dead. A guess: samples come each second.
pub const STALE: Duration = Duration::from_secs(15);

pub struct Snapshot {
    /// The sample, without its cgroups and with its disks folded to a few.
    pub node: Sample,
    /// Alarms first. Among them a live cause comes before a held one, and then the more severe.
    pub warnings: Vec<Warning>,
    /// The position in `warnings` of the first that sets the node condition.
    pub node_condition: Option<usize>,
    /// How the warnings changed in this sample.
    pub events: Vec<Event>,
    pub headroom: Option<Headroom>,
    pub headroom_for_pods: Option<Bytes>,
    /// The workloads that have series.
    pub rows: Vec<Row>,
    /// Every workload of interest: those that stall most, then the largest.
    pub busiest: Vec<Activity>,
    pub workload_count: usize,
    pub timeline: Timeline,
    /// `None` if the agent does not record.
    pub recorder: Option<RecorderState>,
}

#[derive(Clone, Debug, Default)]
pub struct RecorderState {
    pub problem: Option<String>,
    pub dropped_samples: u64,
    pub previous_boot: Option<PreviousBoot>,
}

impl Snapshot {
    pub fn previous_boot(&self) -> Option<&PreviousBoot> {
        self.recorder.as_ref()?.previous_boot.as_ref()
    }

    pub fn ledger(&self) -> Option<Ledger> {
        let allocations = self.node.kubernetes.as_ref()?.allocations.clone()?;
        Some(Ledger::new(allocations, self.headroom_for_pods))
    }
}

/// Makes snapshots. It remembers the timeline, and which workloads and disks have series.
pub struct Snapshots {
    /// `None` where nobody scrapes.
    exported: Option<Exported>,
    disks: DiskSeries,
    growth: GrowthRates,
    timeline: Timeline,
}

impl Snapshots {
    pub fn new(max_cgroups: usize) -> Self {
        Self { exported: Some(Exported::new(max_cgroups)), ..Self::without_series(Size::AGENT) }
    }

    pub fn without_series(size: Size) -> Self {
        Self {
            exported: None,
            disks: DiskSeries::default(),
            growth: GrowthRates::default(),
            timeline: Timeline::new(size),
        }
    }

    /// The next sample does not follow from the last.
    pub fn interrupt(&mut self, gap: Gap) {
        self.timeline.interrupt(gap);
    }

    /// `engine` has just seen `sample`, and answered with `events`.
    pub fn take(
        &mut self,
        sample: Sample,
        engine: &Engine,
        events: &[incidents::Event],
        recorder: Option<RecorderState>,
    ) -> Arc<Snapshot> {
        let mut workloads = workloads::summarise(&engine.history, &mut self.growth);
        let warnings: Vec<_> = engine.tracker.incidents.iter().map(Warning::of).collect();
        let events: Vec<_> = events.iter().map(Event::of).collect();
        let rows = self.exported.as_mut().map(|it| it.update(&workloads, &warnings, sample.at));
        let workload_count = workloads.len();
        let headroom = engine.levels.memory.map(Headroom::from);
        workloads.retain(|activity| activity.is_listed(&warnings));
        workloads.sort_by_cached_key(|it| Reverse((it.stalled().to_bits(), it.held)));
        workloads.shrink_to_fit();
        self.timeline.record(&Entry {
            sample: &sample,
            headroom,
            free_pids: engine.levels.pids.map(|level| level.headroom),
            workloads: &workloads,
            warnings: &warnings,
            events: &events,
        });

        let disks = self.disks.fold(&sample.disks);
        Arc::new(Snapshot {
            node_condition: engine
                .tracker
                .incidents
                .iter()
                .position(|it| it.sets_node_condition(sample.at)),
            node: Sample { cgroups: Vec::new(), disks, ..sample },
            warnings,
            events,
            headroom,
            headroom_for_pods: engine.levels.memory_for_pods.map(|level| level.headroom),
            timeline: self.timeline.clone(),
            rows: rows.unwrap_or_default(),
            busiest: workloads,
            recorder,
            workload_count,
        })
    }
}
