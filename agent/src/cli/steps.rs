//! A recording as statuses that `top` can step through in both directions.

use std::{path::Path, time::Duration};

use anyhow::Result;

use super::review::{Period, review};
use crate::{
    detectors::Severity,
    snapshot::{Size, Status, status::Listing},
};

/// Over an hour of samples, in some 20 MiB at 250 pods. A longer recording is thinned.
const MOST_FRAMES: usize = 4096;

struct Frame {
    sample: usize,
    /// The severity of a warning that changed in it.
    change: Option<Severity>,
    /// JSON, compressed.
    status: Vec<u8>,
}

pub struct Steps {
    frames: Vec<Frame>,
    position: usize,
    samples: usize,
}

impl Steps {
    /// It stands at the first alarm.
    pub fn load(path: &Path, period: &Period) -> Result<Self> {
        let (mut frames, mut samples, mut stride) = (Vec::new(), 0, 1);
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        let mut frame = |sample, change, snapshot: &_| {
            let status = Status::of(snapshot, Duration::ZERO, Listing::All);
            let json = serde_json::to_vec(&status).expect("all keys are strings");
            let status = compressor.compress(&json).expect("memory takes any output");
            Frame { sample, change, status: status.as_slice().into() }
        };
        let mut last = None;
        review(path, period, Size::AGENT, |snapshot| {
            let change = snapshot.events.iter().map(|event| event.warning.severity).max();
            last = None;
            if change.is_some() || samples % stride == 0 {
                frames.push(frame(samples, change, &snapshot));
            } else {
                last = Some(snapshot);
            }
            samples += 1;
            if frames.len() > MOST_FRAMES && stride < samples {
                stride *= 2;
                frames.retain(|frame| frame.change.is_some() || frame.sample % stride == 0);
            }
        })?;
        frames.extend(last.map(|snapshot| frame(samples - 1, None, &snapshot)));
        let position = frames.iter().position(|frame| frame.change > Some(Severity::Info));
        Ok(Self { frames, position: position.unwrap_or(0), samples })
    }

    pub fn status(&self) -> Result<Status> {
        Ok(serde_json::from_slice(&zstd::decode_all(&*self.frames[self.position].status)?)?)
    }

    /// This sample's number, and how many there are.
    pub fn position(&self) -> (usize, usize) {
        (self.frames[self.position].sample + 1, self.samples)
    }

    /// Returns whether it moved.
    pub fn step(&mut self, by: isize) -> bool {
        let position = self.position.saturating_add_signed(by).min(self.frames.len() - 1);
        std::mem::replace(&mut self.position, position) != position
    }

    /// To the nearest change of a warning, or else to the end.
    pub fn jump(&mut self, is_forward: bool) {
        while self.step(if is_forward { 1 } else { -1 })
            && self.frames[self.position].change.is_none()
        {}
    }
}
