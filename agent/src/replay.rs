//! Feeds a recording to the same engine that the live agent runs.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::Result;

use crate::{
    engine::Engine,
    incidents::{self, Incident, Tracker},
    recording::{Break, Checkpoint, Item, Reader},
    sample::{Sample, units::WallTime},
    snapshot::{Event, PreviousBoot, Warning},
};

/// How many segments a starting agent goes back to find an intact checkpoint.
const SEGMENTS_TRIED: usize = 3;

pub enum Step<'a> {
    /// `replayed` is what this build makes of the sample, and `recorded` what the live agent did.
    Sample {
        sample: &'a Sample,
        engine: &'a Engine,
        replayed: &'a [incidents::Event],
        recorded: &'a [Event],
    },
    /// The replay starts, or goes on after a break, from a checkpoint that has this warning.
    AlreadyOpen {
        at: WallTime,
        warning: &'a Warning,
    },
    Break(Break),
}

#[derive(Default)]
pub struct Replay {
    engine: Engine,
    reader: Reader,
}

impl Replay {
    /// Can be called for one file after another.
    pub fn play(&mut self, input: impl Read, take: &mut impl FnMut(Step)) -> Result<()> {
        let engine = &mut self.engine;
        self.reader.read(input, &mut |item| match item {
            Item::Sample(sample, recorded) => {
                // Files that were joined in the wrong order make time run backwards.
                if sample.at < engine.history.at {
                    *engine = Engine::default();
                }
                let replayed = &engine.step(sample);
                take(Step::Sample { sample, engine, replayed, recorded });
            }
            Item::Checkpoint(checkpoint) => {
                let Checkpoint { history, incidents, warnings, wall } = *checkpoint;
                let key = |it: &Incident| (it.kind, it.severity, it.since);
                for (incident, warning) in incidents.iter().zip(&warnings) {
                    if !engine.tracker.incidents.iter().any(|known| key(known) == key(incident)) {
                        take(Step::AlreadyOpen { at: wall, warning });
                    }
                }
                *engine = Engine { history, tracker: Tracker { incidents }, ..Engine::default() };
            }
            Item::Break(cause) => {
                if matches!(cause, Break::NewBoot { .. }) {
                    *engine = Engine::default();
                }
                take(Step::Break(cause));
            }
        })
    }
}

/// What a starting agent learns from the segments that it finds. After a restart of the agent,
/// that is its engine. After a reset of the node it is how the last boot ended, which later agents
/// of this boot then pass on to each other.
pub fn recover(segments: &[&Path], boot: Option<&str>) -> (Engine, Option<PreviousBoot>) {
    let mut replay = Replay::default();
    for count in 1..=SEGMENTS_TRIED.min(segments.len()) {
        replay = Replay::default();
        for file in segments[segments.len() - count..].iter().filter_map(|it| File::open(it).ok()) {
            // What cannot be read is lost to the forecast, and `foreshock replay` says why.
            let _ = replay.play(BufReader::new(file), &mut |_| {});
        }
        if replay.reader.has_checkpoint {
            break;
        }
    }
    match replay.reader.boot().zip(boot) {
        Some((recorded, boot)) if recorded == boot => (replay.engine, replay.reader.previous_boot),
        Some(_) => (Engine::default(), replay.reader.unclean_end()),
        None => Default::default(),
    }
}
