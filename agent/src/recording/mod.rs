//! The flight recorder, and replay. `docs/recording.md` describes the format.
//!
//! ```text
//! sampler -> tape -> queue -> recorder -> store -> files -> frames -> playback
//! ```

mod block;
mod changes;
mod frame;
mod playback;
mod queue;
mod recorder;
mod recovery;
mod store;
mod tape;
#[cfg(test)]
mod tests;

pub use block::PreviousBoot;
pub use playback::{Happening, Playback};
pub use queue::RecorderState;
pub use recorder::Recorder;
pub use store::EXTENSION;
pub use tape::Tape;
