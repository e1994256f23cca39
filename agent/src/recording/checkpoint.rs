//! A checkpoint: the history and the open incidents, so that a file replays alone.

use std::time::Duration;

use minicbor::{Decode, Encode};

use super::{
    history::StoredHistory,
    warnings::{StoredBoot, StoredWarning},
};
use crate::{
    detectors::{Blame, Hold, Share, Suspect},
    history::History,
    incidents::{Incident, Present},
    sample::{
        CgroupId, Workload,
        units::{Uptime, WallTime},
    },
    snapshot::{PreviousBoot, Warning},
};

/// The state before a sample.
pub struct Checkpoint {
    pub history: History,
    /// They have no findings: those come with the next sample, if their causes go on.
    pub incidents: Vec<Incident>,
    /// What was said of each incident at the time.
    pub warnings: Vec<Warning>,
    pub wall: WallTime,
}

#[derive(Encode, Decode)]
#[cbor(map)]
pub struct StoredCheckpoint<'a> {
    #[n(0)]
    state: StoredState<'a>,
    #[n(1)]
    wall: WallTime,
    #[n(2)]
    pub previous_boot: Option<StoredBoot>,
}

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredState<'a> {
    #[n(0)]
    history: StoredHistory<'a>,
    #[n(1)]
    open: StoredIncidents,
}

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredIncidents(#[cbor(n(0), decode_with = "crate::sample::cbor::few")] Vec<StoredIncident>);

#[derive(Encode, Decode)]
#[cbor(map)]
struct StoredIncident {
    #[n(0)]
    warning: StoredWarning,
    #[n(1)]
    began: Uptime,
    #[n(2)]
    last_found: [Option<Uptime>; 3],
    /// Early checkpoints have only the culprit's name.
    #[n(3)]
    culprit_id: Option<CgroupId>,
    #[n(4)]
    culprit_share: Option<f64>,
    #[n(5)]
    last_blamed: Option<Uptime>,
    #[n(6)]
    last_near: Option<Uptime>,
    /// For each severity, how long it is held, and up to what headroom.
    #[cbor(n(7), default)]
    holds: [(Duration, u64); 3],
}

impl<'a> StoredCheckpoint<'a> {
    pub fn new(
        history: &'a History,
        incidents: &[Incident],
        wall: WallTime,
        previous_boot: Option<PreviousBoot>,
    ) -> Self {
        let incident = |it: &Incident| StoredIncident {
            warning: Warning::of(it).into(),
            began: it.began,
            last_found: it.last_found,
            last_blamed: it.last_blamed,
            last_near: it.last_near,
            holds: it.holds.map(|hold| (hold.time, hold.most_headroom)),
            culprit_id: it.culprit.as_ref().map(|culprit| culprit.id),
            culprit_share: it.culprit.as_ref().map(|culprit| it.blame.share_of(&culprit.workload)),
        };
        let open = StoredIncidents(incidents.iter().map(incident).collect());
        let state = StoredState { history: history.into(), open };
        Self { state, wall, previous_boot: previous_boot.map(StoredBoot::from) }
    }

    pub fn restore(self) -> Checkpoint {
        let history = History::from(self.state.history);
        let restored = self.state.open.0.into_iter().map(|it| it.restore(&history));
        let (incidents, warnings) = restored.unzip();
        Checkpoint { history, incidents, warnings, wall: self.wall }
    }
}

impl StoredIncident {
    fn restore(self, history: &History) -> (Incident, Warning) {
        let (kind, warning) = (self.warning.kind(), Warning::from(self.warning));
        let suspect = |workload: &std::sync::Arc<Workload>, id: Option<CgroupId>| {
            let named = || history.cgroups.iter().find(|it| it.workload() == workload);
            let id = id.or_else(|| Some(named()?.last.info.id)).unwrap_or_default();
            Suspect { id, workload: workload.clone() }
        };
        let culprit = warning.culprit.as_ref().map(|culprit| suspect(culprit, self.culprit_id));
        let others = warning.contributors.iter();
        let mut shares: Vec<_> = others
            .map(|it| Share { suspect: suspect(&it.workload, None), share: it.share })
            .collect();
        let share =
            self.culprit_share.unwrap_or(1.0 - shares.iter().map(|it| it.share).sum::<f64>());
        shares.extend(
            culprit.clone().filter(|_| share > 0.0).map(|suspect| Share { suspect, share }),
        );
        shares.sort_by(|a, b| b.share.total_cmp(&a.share));
        let is_joint =
            culprit.is_none() && shares.first().is_some_and(|it| !it.suspect.workload.is_root());
        let incident = Incident {
            kind,
            severity: warning.severity,
            culprit,
            blame: Blame { shares, is_joint },
            finding: None,
            present: Present { culprit_spec: warning.culprit_spec.clone(), ..Present::default() },
            since: warning.since,
            began: self.began,
            last_found: self.last_found,
            last_blamed: self.last_blamed,
            last_near: self.last_near,
            holds: self.holds.map(|(time, most_headroom)| Hold { time, most_headroom }),
        };
        (incident, warning)
    }
}
