//! What a starting agent learns from the recording that it finds.

use std::{fs::File, io::BufReader, path::Path};

use super::{block::PreviousBoot, playback::Playback};
use crate::engine::Engine;

/// How many segments it goes back to find an intact checkpoint.
const SEGMENTS_TRIED: usize = 3;

/// After a restart of the agent, its engine. After a reset of the node, how the
/// last boot ended, which later agents of this boot then pass on to each other.
pub fn recover(segments: &[&Path], boot: Option<&str>) -> (Engine, Option<PreviousBoot>) {
    let mut playback = Playback::default();
    for count in 1..=SEGMENTS_TRIED.min(segments.len()) {
        playback = Playback::default();
        for file in
            segments[segments.len() - count..].iter().filter_map(|path| File::open(path).ok())
        {
            // What cannot be read is lost to the forecast, and `replay` says why.
            let _ = playback.play(BufReader::new(file), &mut |_| {});
        }
        if playback.has_checkpoint {
            break;
        }
    }
    match playback.boot().zip(boot) {
        Some((recorded, boot)) if recorded == boot => (playback.engine, playback.previous_boot),
        Some(_) => (Engine::default(), playback.unclean_end()),
        None => Default::default(),
    }
}
