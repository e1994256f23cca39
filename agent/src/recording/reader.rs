//! Reads a recording as samples, checkpoints and the breaks between them.

use std::{borrow::Cow, cmp::Reverse, io::Read, ops::Range};

use anyhow::Result;
use minicbor::{Decoder, decode};

use super::{
    block::{Entry, Origin},
    checkpoint::{Checkpoint, StoredCheckpoint},
    frame::{Content, Frame, Frames},
};
use crate::{
    incidents::Change,
    sample::{Sample, units::WallTime},
    snapshot::{Event, PreviousBoot, Warning},
};

/// Ten times what the recorder puts in a block.
const MOST_ENTRIES: usize = 256;

pub enum Item<'a> {
    /// A sample, and how the live agent's warnings changed in it.
    Sample(&'a Sample, &'a [Event]),
    /// Only the first checkpoint after a break. Later ones repeat what the samples have said,
    /// and without them a changed detector sees the whole story.
    Checkpoint(Box<Checkpoint>),
    Break(Break),
}

pub enum Break {
    /// Samples are missing since the last one.
    Gap,
    AgentStopped,
    AgentRestarted,
    /// `unclean` says under which warning the boot before it broke off.
    NewBoot {
        unclean: Option<Box<PreviousBoot>>,
    },
    /// These bytes of the input hold no intact block.
    Skipped(Range<u64>),
}

#[derive(Default)]
pub struct Reader {
    pub previous_boot: Option<PreviousBoot>,
    pub has_checkpoint: bool,
    /// The origin of a block that would follow without a gap.
    next: Option<Origin>,
    /// Every sample since a checkpoint has been read.
    is_unbroken: bool,
    last_wall: WallTime,
    /// What the live agent had open above `info`. Nothing after a clean stop.
    open: Vec<Warning>,
}

impl Reader {
    /// Can be called for one file after another.
    pub fn read(&mut self, input: impl Read, take: &mut impl FnMut(Item)) -> Result<()> {
        let mut frames = Frames::new(input);
        loop {
            let start = frames.position;
            let is_whole = match frames.next()? {
                Some(Frame::Intact(Content::Checkpoint, bytes)) => {
                    self.checkpoint(&bytes, take).is_ok()
                }
                Some(Frame::Intact(Content::Samples, bytes)) => self.samples(&bytes, take).is_ok(),
                Some(Frame::Damaged) => false,
                None => return Ok(()),
            };
            if !is_whole {
                take(Item::Break(Break::Skipped(start..frames.position)));
            }
        }
    }

    pub fn boot(&self) -> Option<&str> {
        self.next.as_ref()?.boot.as_deref()
    }

    /// The worst warning under which the recording breaks off.
    pub fn unclean_end(&self) -> Option<PreviousBoot> {
        let warning = self.open.iter().min_by_key(|warning| Reverse(warning.severity))?;
        Some(PreviousBoot { ended_at: self.last_wall, warning: warning.clone() })
    }

    fn checkpoint(
        &mut self,
        bytes: &[u8],
        take: &mut impl FnMut(Item),
    ) -> Result<(), decode::Error> {
        let mut input = Decoder::new(bytes);
        self.follow(&input.decode()?, take);
        let mut stored: StoredCheckpoint = input.decode()?;
        self.previous_boot = stored.previous_boot.take().map(PreviousBoot::from);
        self.has_checkpoint = true;
        if !std::mem::replace(&mut self.is_unbroken, true) {
            let checkpoint = stored.restore();
            self.open = checkpoint.warnings.iter().filter(|it| it.is_alarm()).cloned().collect();
            self.last_wall = checkpoint.wall;
            take(Item::Checkpoint(Box::new(checkpoint)));
        }
        Ok(())
    }

    fn samples(&mut self, bytes: &[u8], take: &mut impl FnMut(Item)) -> Result<(), decode::Error> {
        let mut input = Decoder::new(bytes);
        let (mut origin, mut cgroups) = (Some(input.decode()?), Vec::new());
        for count in 0.. {
            if input.position() == bytes.len() {
                break;
            } else if count == MOST_ENTRIES {
                return Err(decode::Error::message("a block has too many entries"));
            }
            let entry: Entry = input.decode()?;
            let Some(mut sample) = entry.sample.map(Cow::into_owned) else {
                self.open.clear();
                take(Item::Break(Break::AgentStopped));
                continue;
            };
            if let Some(origin) = origin.take() {
                self.follow(&origin, take);
            }
            entry.cgroups.apply(&mut cgroups);
            sample.cgroups = cgroups;
            let events: Vec<_> = entry.events.into_iter().map(Event::from).collect();
            take(Item::Sample(&sample, &events));
            self.note(sample.wall, events);
            cgroups = sample.cgroups;
        }
        Ok(())
    }

    /// Reports a break if the block at `origin` does not follow from the last.
    fn follow(&mut self, origin: &Origin, take: &mut impl FnMut(Item)) {
        match &self.next {
            Some(next) if next == origin => return,
            Some(next) if next.boot != origin.boot => {
                take(Item::Break(Break::NewBoot { unclean: self.unclean_end().map(Box::new) }));
                *self = Self::default();
            }
            Some(next) if next.run != origin.run => take(Item::Break(Break::AgentRestarted)),
            Some(_) => take(Item::Break(Break::Gap)),
            None => {}
        }
        (self.next, self.is_unbroken) = (Some(origin.clone()), false);
    }

    fn note(&mut self, wall: WallTime, events: Vec<Event>) {
        self.last_wall = wall;
        if let Some(next) = &mut self.next {
            next.sequence = next.sequence.wrapping_add(1);
        }
        for Event { change, warning } in events {
            self.open.retain(|open| !open.is_same_incident(&warning));
            if change != Change::Cleared && warning.is_alarm() {
                self.open.push(warning);
            }
        }
    }
}
