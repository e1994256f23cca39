//! Feeds recorded samples to the same engine that the live agent runs.

use std::{io::Read, ops::Range};

use anyhow::Result;
use minicbor::Decoder;

use super::{
    block::{Checkpoint, Entry, Origin, PreviousBoot},
    frame::{Content, Frame, Frames},
};
use crate::{
    detectors::Severity,
    engine::Engine,
    incidents::{Change, Event, Warning},
    sample::{Sample, units::WallTime},
};

/// Ten times what the recorder puts in a block.
const MOST_ENTRIES: usize = 256;

pub enum Happening<'a> {
    /// `replayed` is what this build makes of it, and `recorded` what the live agent did.
    Sample {
        sample: &'a Sample,
        engine: &'a Engine,
        replayed: &'a [Event],
        recorded: &'a [Event],
    },
    /// Playback starts, or goes on after a break, from a checkpoint that has this warning.
    AlreadyOpen {
        at: WallTime,
        warning: &'a Warning,
    },
    /// Samples are missing since the last one.
    Gap,
    AgentStopped,
    AgentRestarted,
    /// `unclean` says under which warning the boot before it broke off.
    NewBoot {
        unclean: Option<PreviousBoot>,
    },
    /// These bytes of the input hold no intact block.
    Skipped(Range<u64>),
}

#[derive(Default)]
pub struct Playback {
    pub engine: Engine,
    pub previous_boot: Option<PreviousBoot>,
    pub has_checkpoint: bool,
    /// The origin of a block that would follow without a gap.
    next: Option<Origin>,
    /// The engine has seen every sample since a checkpoint.
    is_in_step: bool,
    last_wall: WallTime,
    /// What the live agent had open above `info`. Nothing after a clean stop.
    open: Vec<Warning>,
}

impl Playback {
    /// Can be called for one file after another.
    pub fn play(&mut self, input: impl Read, tell: &mut impl FnMut(Happening)) -> Result<()> {
        let mut frames = Frames::new(input);
        loop {
            let start = frames.position;
            let is_whole = match frames.next()? {
                Some(Frame::Intact(content, bytes)) => self.block(content, &bytes, tell).is_ok(),
                Some(Frame::Damaged) => false,
                None => return Ok(()),
            };
            if !is_whole {
                tell(Happening::Skipped(start..frames.position));
            }
        }
    }

    pub fn boot(&self) -> Option<&str> {
        self.next.as_ref()?.boot.as_deref()
    }

    /// The worst warning under which the recording breaks off.
    pub fn unclean_end(&self) -> Option<PreviousBoot> {
        let warning =
            self.open.iter().min_by_key(|warning| std::cmp::Reverse(warning.finding.severity))?;
        Some(PreviousBoot { ended_at: self.last_wall, warning: warning.clone() })
    }

    fn block(
        &mut self,
        content: Content,
        bytes: &[u8],
        tell: &mut impl FnMut(Happening),
    ) -> Result<(), minicbor::decode::Error> {
        let mut input = Decoder::new(bytes);
        let origin: Origin = input.decode()?;
        if content == Content::Checkpoint {
            self.follow(&origin, tell);
            // Going on from its own state lets a changed detector see the whole story.
            let checkpoint: Checkpoint = input.decode()?;
            self.previous_boot.clone_from(&checkpoint.previous_boot);
            if !self.is_in_step {
                self.restore(checkpoint, tell);
            }
            self.has_checkpoint = true;
            return Ok(());
        }

        let mut cgroups = Vec::new();
        let mut origin = Some(origin);
        for count in 0.. {
            if input.position() == bytes.len() {
                break;
            } else if count == MOST_ENTRIES {
                return Err(minicbor::decode::Error::message("a block has too many entries"));
            }
            let entry: Entry = input.decode()?;
            let Some(mut sample) = entry.sample.map(std::borrow::Cow::into_owned) else {
                self.open.clear();
                tell(Happening::AgentStopped);
                continue;
            };
            if let Some(origin) = origin.take() {
                self.follow(&origin, tell);
            }
            entry.cgroups.apply(&mut cgroups);
            sample.cgroups = cgroups;
            self.step(&sample, &entry.events, tell);
            cgroups = sample.cgroups;
        }
        Ok(())
    }

    fn follow(&mut self, origin: &Origin, tell: &mut impl FnMut(Happening)) {
        match &self.next {
            Some(next) if next == origin => return,
            Some(next) if next.boot != origin.boot => {
                tell(Happening::NewBoot { unclean: self.unclean_end() });
                *self = Self::default();
            }
            Some(next) if next.run != origin.run => tell(Happening::AgentRestarted),
            Some(_) => tell(Happening::Gap),
            None => {}
        }
        (self.next, self.is_in_step) = (Some(origin.clone()), false);
    }

    fn restore(&mut self, checkpoint: Checkpoint, tell: &mut impl FnMut(Happening)) {
        let before = std::mem::replace(&mut self.engine, checkpoint.engine.into_owned());
        (self.last_wall, self.is_in_step) = (checkpoint.wall, true);
        let warnings = || self.engine.tracker.warnings();
        self.open = warnings()
            .filter(|warning| warning.finding.severity > Severity::Info)
            .cloned()
            .collect();
        for warning in
            warnings().filter(|warning| !before.tracker.warnings().any(|known| known == *warning))
        {
            tell(Happening::AlreadyOpen { at: checkpoint.wall, warning });
        }
    }

    fn step(&mut self, sample: &Sample, recorded: &[Event], tell: &mut impl FnMut(Happening)) {
        // Files that were joined in the wrong order make time run backwards.
        if sample.at < self.engine.history.at {
            self.engine = Engine::default();
        }
        let replayed = self.engine.step(sample);
        tell(Happening::Sample { sample, engine: &self.engine, replayed: &replayed, recorded });
        self.last_wall = sample.wall;
        if let Some(next) = &mut self.next {
            next.sequence = next.sequence.wrapping_add(1);
        }
        for Event { change, warning } in recorded {
            let finding = &warning.finding;
            self.open.retain(|open| {
                (open.finding.kind, &open.finding.culprit) != (finding.kind, &finding.culprit)
            });
            if *change != Change::Cleared && finding.severity > Severity::Info {
                self.open.push(warning.clone());
            }
        }
    }
}
