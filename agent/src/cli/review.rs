//! Plays a recording as the snapshots that its agent would have served.

use std::{path::Path, sync::Arc};

use anyhow::{Result, bail};

use super::input;
use crate::{
    outputs::replay_log::ReplayLog,
    recording::Break,
    replay::Step,
    sample::units::WallTime,
    snapshot::{Gap, Size, Snapshot, Snapshots},
};

#[derive(clap::Args)]
pub struct Period {
    /// Leave out the samples before this time, in UTC: "2026-03-01 03:00"
    #[arg(long, env = "FORESHOCK_FROM", value_name = "TIME")]
    from: Option<WallTime>,

    /// Leave out the samples after this time
    #[arg(long, env = "FORESHOCK_TO", value_name = "TIME")]
    to: Option<WallTime>,
}

impl Period {
    pub fn is_whole(&self) -> bool {
        self.from.or(self.to).is_none()
    }
}

/// Fails unless `see` has had a snapshot.
pub fn review(
    path: &Path,
    period: &Period,
    size: Size,
    mut see: impl FnMut(Arc<Snapshot>),
) -> Result<ReplayLog> {
    let (mut snapshots, mut has_seen) = (Snapshots::without_series(size), false);
    let times = period.from.unwrap_or_default()..=period.to.unwrap_or(WallTime(u64::MAX));
    let log = input::replay(path, &mut |step| match *step {
        Step::Sample { sample, engine, replayed, .. } if times.contains(&sample.wall) => {
            has_seen = true;
            see(snapshots.take(sample.clone(), engine, replayed, None));
        }
        Step::Break(Break::Gap) => snapshots.interrupt(Gap::NoSamples),
        Step::Break(Break::AgentRestarted) => snapshots.interrupt(Gap::AgentRestart),
        Step::Break(Break::NewBoot { .. }) => snapshots.interrupt(Gap::Reboot),
        _ => {}
    })?;
    match log.first_sample_at.zip(log.last_sample_at) {
        _ if has_seen => Ok(log),
        Some((first, last)) => {
            bail!("no sample is between --from and --to; the recording runs from {first} to {last}")
        }
        None => bail!("{} holds no intact sample", path.display()),
    }
}
